"""Private. Replaying recorded runs, and reporting what the guard would have done."""
