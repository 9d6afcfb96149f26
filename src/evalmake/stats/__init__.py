"""Intervals and paired tests. This package works on arrays, and knows nothing of files."""
