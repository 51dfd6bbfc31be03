"""File readers, one file for each format."""
