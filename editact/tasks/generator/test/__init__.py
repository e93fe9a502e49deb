"""The held-out families. Do not read them while tuning."""
