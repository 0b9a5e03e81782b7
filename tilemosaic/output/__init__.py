"""What is made from a store: exports, the report and the viewer."""
