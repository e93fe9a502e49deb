"""Comparisons of strategies: episodes, forks, statistics and the report."""
