"""From the text of a column to its values."""
