from commands import call  # noqa: F401
