"""The files through which the jobs of a run report to each other, and which of them are out of date."""
