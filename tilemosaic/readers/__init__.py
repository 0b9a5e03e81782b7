"""One reader for each format, behind one small protocol; navigation logs and pose tables."""
