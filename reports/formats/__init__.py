"""HTML, Markdown, LaTeX, CSV and plain text."""
