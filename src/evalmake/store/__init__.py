"""The reply store, and the wrappers that make any model resumable: cache, leases and budgets."""
