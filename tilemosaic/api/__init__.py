"""The public calls: stored, lazy and live."""
