"""Task definitions that need no sandbox or model to be built."""
