"""Reading recorded runs. A run is a folder with `run.json` and `events.jsonl`."""

from editact.records.reader import read_events, read_run

__all__ = ["read_events", "read_run"]
