"""What each model API's messages mean: a module for each, and the events that all of them are read into."""
