"""Conversion between OpenAI chat dicts and the message formats of other APIs."""
