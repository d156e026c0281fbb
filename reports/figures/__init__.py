"""This package has the style of all figures, and draws those that belong to no single topic."""
