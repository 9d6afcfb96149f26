"""Each file is one kind of `environment:`, and names its subclass of `EnvironmentKind` as `ENVIRONMENT`."""
