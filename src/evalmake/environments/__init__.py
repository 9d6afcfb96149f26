"""What an agent acts on. `base` has the interface, and each file in `kinds` is one `environment:` of the config."""
