"""From files and archives to rows."""
