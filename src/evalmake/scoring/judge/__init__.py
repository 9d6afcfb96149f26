"""The parts of the `judge` scorer: asking, reading verdicts, its larger modes, and the user's labels."""
