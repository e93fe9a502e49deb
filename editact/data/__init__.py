"""Recorded runs as data: replay, annotation and export."""
