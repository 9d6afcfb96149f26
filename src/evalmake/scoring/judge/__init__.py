"""What the `judge` scorer needs: reading verdicts."""
