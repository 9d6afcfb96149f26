"""Stopping early. `decide.py` runs in the watcher, and `paced_shard.py` in each inference job."""
