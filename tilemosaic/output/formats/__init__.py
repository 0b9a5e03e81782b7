"""One writer for each kind of export."""
