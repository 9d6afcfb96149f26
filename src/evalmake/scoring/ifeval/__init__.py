"""IFEval's verifiable instructions."""
