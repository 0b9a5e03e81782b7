"""A sonar's poses in three dimensions and the heights under it, adjusted together."""
