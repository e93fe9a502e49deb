"""The families to tune on."""
