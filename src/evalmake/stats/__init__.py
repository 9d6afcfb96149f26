"""Intervals and paired tests. This package works on arrays, and knows nothing of files."""

ALPHA = 0.05
"""The significance level of every test. Intervals cover the rest, 95%."""
