"""How often each check flags failed and passed runs: python benchmarks/check_hits.py DATA RUNS.

DATA holds the public sets that the manual names, and RUNS is the folder of a comparison, whose
ReAct runs are counted. Each check runs alone, on every step.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from editact.config.loading import load_settings
from editact.core.messages import ToolCall
from editact.data.sources import sources_in
from editact.data.tool_schemas import inferred
from editact.editing.checks.context import contexts_of
from editact.editing.checks.registry import BUILT_IN, OFF_BY_DEFAULT
from editact.editing.policy import Policy
from editact.io.json_files import read_records
from editact.records.history import turns_in
from editact.records.importers.files import import_logs
from editact.records.reader import read_events, runs_in

SETS = {
    "InterCode bash": ["scored/intercode/bash.jsonl.gz"],
    "InterCode SQL": ["scored/intercode/sql.jsonl.gz"],
    "SWE-bench": ["trajectories/mini-swe-agent/runs.jsonl.gz"],
    "tau-bench": [
        "trajectories/openai-chat-tau-bench/gpt-4o-airline.jsonl.gz",
        "labelled/agentrx/tau_retail.jsonl.gz",
    ],
    "HotpotQA": ["labelled/agentprocessbench/hotpotqa.jsonl.gz"],
    "Terminal-Bench": [
        "trajectories/atif-terminal-bench-2",
        "trajectories/claude-code-terminal-bench-1",
    ],
}
LOOPS = "labelled/mirage-bench/loops.jsonl.gz"
OURS, DEFAULT, CAREFUL = "1.7B model", "any that is on", "any in `careful`"


def flags_in(source):
    """Yield the step, the check and the evidence of each flag in a run."""
    policy, turns = Policy(source.settings), list(turns_in(read_events(source.folder)))
    tools = inferred(call for turn in turns for call in turn.step.proposal.calls)
    for turn in turns:
        step = policy.text.with_observations(turn.step.changed(tools=turn.step.tools or tools))
        for context in contexts_of(step, None, source.settings, policy):
            for name, check in BUILT_IN.items():
                if evidence := check(context):
                    yield step, name, evidence


def imported(paths, folder):
    if not folder.exists():
        import_logs(paths, folder)
    return sources_in(list(runs_in(folder)), load_settings())


def row_of(source, rows):
    return rows[int(source.run.extra["source"].rpartition(":")[2])]


def scored_runs(data, comparison, scratch):
    """Yield each run's set, the run and its reward."""
    for title, names in SETS.items():
        rows = dict(read_records(data / names[0])) if title == "HotpotQA" else None
        for source in imported([data / name for name in names], scratch / title):
            reward = row_of(source, rows)["final_label"] if rows else source.run.reward
            yield title, source, reward
    for source in sources_in(sorted(comparison.glob("runs/*__react__*")), load_settings()):
        yield OURS, source, source.run.reward


def hits(runs):
    """Count the runs with a flag, by set, check and outcome. The check "runs" counts them all."""
    counts = defaultdict(Counter)
    off_in_careful = OFF_BY_DEFAULT - set(load_settings("careful").checks.enable)
    for title, source, reward in (run for run in runs if run[2] is not None):
        found = {name for _, name, _ in flags_in(source)}
        on = {DEFAULT: found - OFF_BY_DEFAULT, CAREFUL: found - off_in_careful}
        for name in {"runs", *found, *filter(on.get, on)}:
            for group in (title, "All"):
                counts[group][name, reward >= 1] += 1
    return counts


def loops_found(data, scratch):
    """Return how many loop histories have their repeated call flagged, and how many there are."""
    rows, found = dict(read_records(data / LOOPS)), 0
    for source in imported([data / LOOPS], scratch / "loops"):
        repeated = ToolCall.from_chat(row_of(source, rows)["repeated_call"])
        flagged = (step for step, name, _ in flags_in(source) if name not in OFF_BY_DEFAULT)
        found += any(repeated.same_as(call) for step in flagged for call in step.proposal.calls)
    return found, len(rows)


def main(data, comparison, scratch):
    counts, groups = hits(scored_runs(data, comparison, scratch)), [*SETS, OURS, "All"]
    print("| Failed / passed runs |", " | ".join(groups), "|")
    for name in ("runs", *BUILT_IN, DEFAULT, CAREFUL):
        cells = (f"{counts[g][name, False]} / {counts[g][name, True]}" for g in groups)
        print(f"| {name} |", " | ".join(cells), "|")
    print(
        "The repeated call is flagged in {} of {} loop histories.".format(
            *loops_found(data, scratch)
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch))
