"""The targets that an inspector marks on a mosaic."""
