"""Editing a share of live conversations, and measuring what that does to their outcomes."""
