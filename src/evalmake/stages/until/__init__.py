"""Stopping early. `decide.py` runs in the watcher, and `pacer.py` in each inference job."""
