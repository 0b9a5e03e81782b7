"""Frames that follow one another: tracked into submaps, linked, and adjusted."""
