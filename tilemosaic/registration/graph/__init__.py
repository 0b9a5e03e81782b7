"""The pose graph: links and navigation in, one matrix for each node out."""
