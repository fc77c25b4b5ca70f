"""Private. A reader for each transcript format, all yielding the same events."""
