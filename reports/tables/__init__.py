"""Tables as grids of text with marks, ready for any format."""
