"""`editact replay --judge checks` on made-up Claude Code sessions, and on ten times as much."""

import json
import sys
import tempfile
from pathlib import Path

from measure import heading, row, timed_process

# Sessions, and steps in each.
SIZES = {(500, 40): "target: under 60 s", (50, 40): "", (50, 400): ""}


def lines_of(steps):
    """A turn has a line for each block. One in 20 repeats a failing call."""
    yield "user", {"role": "user", "content": "Make the tests pass."}
    for step in range(steps):
        fails = step % 20 >= 17
        command = "make check" if fails else f"cat part{step}.py"
        turn = {"id": f"m{step}", "role": "assistant", "model": "claude-sonnet-5"}
        turn["usage"] = {"input_tokens": 700, "cache_read_input_tokens": 700 * step}
        use = {"type": "tool_use", "id": f"c{step}", "name": "Bash", "input": {"command": command}}
        for block in ({"type": "text", "text": "I read the next file. " * 20}, use):
            yield "assistant", turn | {"content": [block]}
        output = "Exit code 2\nmake: no rule" if fails else f"x = {step}\n" * 300
        result = {"type": "tool_result", "tool_use_id": f"c{step}", "content": output}
        yield "user", {"role": "user", "content": [result]}


def session_text(steps):
    lines = (
        {"type": kind, "sessionId": "s", "uuid": str(n + 1), "parentUuid": str(n), "message": said}
        for n, (kind, said) in enumerate(lines_of(steps))
    )
    return "".join(f"{json.dumps(line)}\n" for line in lines)


heading("Replaying sessions into a page")
for (sessions, steps), target in SIZES.items():
    with tempfile.TemporaryDirectory() as folder:
        text = session_text(steps)
        for number in range(sessions):
            Path(folder, f"{number}.jsonl").write_text(text)
        flags = ["--judge=checks", f"--html={folder}/page.html"]
        seconds, megabytes = timed_process(
            [sys.executable, "-m", "editact", "replay", folder, *flags]
        )
    name = f"{sessions} of {steps} steps, {sessions * len(text) / 1e6:.0f} MB"
    row(name, f"{seconds:.1f} s", f"{megabytes:.0f} MB of memory  {target}")
