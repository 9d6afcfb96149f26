"""How a request travels: by plain HTTP, or through a maker's SDK."""
