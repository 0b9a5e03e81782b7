"""Sonars' own recordings."""
