"""The integrations that work on HTTP requests: `wrap` and the proxy."""
