"""Files to rows. Start at `rows.py`, which picks the reader for a file's format."""
