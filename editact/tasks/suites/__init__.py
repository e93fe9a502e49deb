"""The formats of task suites."""
