"""This package lays tables out as grids of text, ready for any format."""
