"""Checks: functions that find evidence in the history that a proposed step is noisy."""
