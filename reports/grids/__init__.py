"""Tables laid out as grids of text, ready for any format."""
