"""A config that holds Python objects: data frames, functions and loaded models."""
