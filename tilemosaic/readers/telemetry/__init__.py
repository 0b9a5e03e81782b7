"""Navigation that is recorded in or beside the frames, and not given as a log."""
