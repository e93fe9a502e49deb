"""What an export masks in real logs, which should hold no secret, so each hit is a false one.

python benchmarks/secret_hits.py ../shared/data/trajectories/mini-swe-agent/runs.jsonl.gz
"""

import sys
import time
from collections import Counter
from pathlib import Path

from measure import heading, row

from editact.io.json_files import read_records
from editact.io.secret_scan import secret_spans

hits, runs, masked_runs, lines, seconds = Counter(), 0, 0, 0, 0
for _, record in read_records(Path(sys.argv[1])):
    before = hits.total()
    for text in (message["content"] or "" for message in record["messages"]):
        started, lines = time.process_time(), lines + text.count("\n") + 1
        for start, end in set(secret_spans(text)):
            hits[text[max(start - 30, 0) : start].rpartition("\n")[2], text[start:end]] += 1
        seconds += time.process_time() - started
    runs, masked_runs = runs + 1, masked_runs + (hits.total() > before)
for (before, secret), count in hits.most_common():
    print(f"{count:4} {before!r} {secret!r:.80}")
heading(f"{runs:,} runs with {lines:,} lines")
row("values masked", f"{hits.total():,}", f"{len({secret for _, secret in hits}):,} different ones")
row("runs with one", f"{masked_runs:,}")
row("CPU time", f"{seconds:.1f} s")
