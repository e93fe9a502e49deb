"""The types and protocols that every other package uses."""
