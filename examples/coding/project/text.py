def slug(title):
    """The title in lower case, with one hyphen between words."""
    return title.lower().replace(" ", "-")
