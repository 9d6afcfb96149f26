"""The whole config, checked and turned into jobs, requests, paths and cost estimates."""
