"""Judging a finished layout by evidence that registration did not use."""
