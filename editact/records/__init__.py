"""Reading runs and reporting outcomes. A run is a folder with `run.json` and `events.jsonl`."""

from editact.records.outcomes import record_outcome
from editact.records.reader import read_events, read_run

__all__ = ["read_events", "read_run", "record_outcome"]
