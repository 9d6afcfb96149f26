"""Rate limits and concurrency limits, stated or found from rejections."""
