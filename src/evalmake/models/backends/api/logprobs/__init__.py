"""Log-likelihoods over an API."""
