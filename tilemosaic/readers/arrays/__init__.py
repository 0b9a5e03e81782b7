"""Stacks of frames, in memory and in files."""
