"""Showing runs, decision logs and tables in the terminal or as HTML."""
