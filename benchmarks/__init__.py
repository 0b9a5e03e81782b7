"""Times and scores, side by side with the alternatives. Run them with `make bench`."""
