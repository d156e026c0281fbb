"""This package writes a report as HTML, Markdown, LaTeX, CSV and plain text."""
