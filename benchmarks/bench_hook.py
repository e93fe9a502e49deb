"""How long an agent waits for `editact hook`, from the start of its shell to the exit.

A session is the steps of real mini-swe-agent runs in a row, in each agent's format, with three
rules, `careful` and the log on. It is resumed, and before each event it grows by a step.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import psutil
from bench_scale import conversation
from measure import heading, median_ms, row

from editact.integrations.hooks.entries import ENTRIES

RULES = """rules:
  - never_write: migrations/**
  - never_run: npm
  - {before: git commit, must_pass: pytest}
"""
STEPS, TIMES = (5, 1000, 10_000), 5
# Far less than a model takes to write a turn.
PAUSE_SEC = 0.5
THOUGHT, OUTPUT = "I read the next file. " * 10, "x = 1\n" * 300


def claude_lines(number, role, text, command):
    block = {"type": "text", "text": text}
    if role == "tool":
        block = {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": text}
    use = {
        "type": "tool_use",
        "id": f"toolu_{number}",
        "name": "Bash",
        "input": {"command": command},
    }
    for each in [block, use] if command else [block]:
        kind = "assistant" if role == "assistant" else "user"
        message = {"id": f"msg_{number}", "role": kind, "content": [each]}
        yield {"type": kind, "uuid": os.urandom(16).hex(), "sessionId": "s", "message": message}
    yield {"type": "api-request-blob", "sessionId": "s", "message": {"content": [block]}}


def codex_lines(number, role, text, command):
    item = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
    if role == "tool":
        item = {"type": "custom_tool_call_output", "call_id": f"call_{number}", "output": text}
    program = f"text(await tools.exec_command({{cmd: {json.dumps(command)}}}))"
    use = {
        "type": "custom_tool_call",
        "call_id": f"call_{number}",
        "name": "exec",
        "input": program,
    }
    for each in [item, use] if command else [item]:
        yield {"type": "response_item", "payload": each}
    yield {"type": "event_msg", "payload": {"type": "item_completed", "item": {"text": text}}}


class Session:
    def __init__(self, folder, lines, steps):
        self.folder, self.lines, self.numbers = folder, lines, count()
        (folder / "editact.yaml").write_text(RULES)
        task, *messages = conversation(steps)
        self.write(0, "user", task["content"])
        for turn, result in zip(messages[::2], messages[1::2], strict=True):
            command = json.loads(turn["tool_calls"][0]["function"]["arguments"])["command"]
            self.write(number := next(self.numbers), "assistant", turn["content"], command)
            self.write(number, "tool", result["content"])

    def write(self, number, role, text, command=None):
        with (self.folder / "session.jsonl").open("a") as file:
            file.writelines(f"{json.dumps(n)}\n" for n in self.lines(number, role, text, command))

    def send(self, name, **fields):
        """Return the milliseconds that the hook took, and its answer."""
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(self.folder), **fields}
        event |= {"transcript_path": str(self.folder / "session.jsonl")}
        event |= {"turn_id": "t"} if self.lines is codex_lines else {}
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        started = time.perf_counter()
        answer = subprocess.check_output(
            ENTRIES[name]["hooks"][0]["command"],
            shell=True,
            input=json.dumps(event).encode(),
            cwd=self.folder,
            env={"HOME": str(self.folder), "PATH": path},
        )
        took = (time.perf_counter() - started) * 1000
        time.sleep(PAUSE_SEC)
        return took, answer.decode()

    def call(self, command, is_denied=False):
        self.write(number := next(self.numbers), "assistant", THOUGHT, command.format(number))
        given = {
            "tool_input": {"command": command.format(number)},
            "tool_use_id": f"toolu_{number}",
        }
        took, answer = self.send("PreToolUse", tool_name="Bash", **given)
        assert "which a rule" in answer or "requires" in answer if is_denied else answer == "{}\n"
        self.write(number, "tool", f"PreToolUse: {answer}" if is_denied else OUTPUT)
        return took

    def stop(self):
        self.write(number := next(self.numbers), "assistant", THOUGHT, "pytest")
        self.write(number, "tool", "=== 1 failed in 0.01s ===")
        self.write(number := next(self.numbers), "assistant", "All tests pass.")
        took, answer = self.send("Stop", last_assistant_message="All tests pass.")
        assert "1 failed" in answer, answer
        self.write(number, "user", "Go on.")
        return took

    def server(self):
        processes = psutil.process_iter(["cwd"])
        return next(each for each in processes if each.info["cwd"] == str(self.folder))

    def wait_until_idle(self):
        server = self.server()
        while server.cpu_percent(PAUSE_SEC):
            pass


def measure(lines, steps):
    """Return each figure by its name. One of several events is their median."""
    with tempfile.TemporaryDirectory() as folder:
        session = Session(Path(folder).resolve(), lines, steps)
        try:
            figures = {"the start of the session, ms": session.send("SessionStart")[0]}
            figures["a prompt, ms"] = session.send("UserPromptSubmit")[0]
            time.sleep(4 * PAUSE_SEC)
            figures["the first call, 2.5 s after the prompt, ms"] = session.call("cat {}.py")
            session.wait_until_idle()
            events = {
                "a call that passes, ms": lambda: session.call("cat {}.py"),
                "a false claim, ms": session.stop,
                "a denial, ms": lambda: session.call("git commit -m {}", is_denied=True),
            }
            for name, event in events.items():
                figures[name] = statistics.median(event() for _ in range(TIMES))
            session.wait_until_idle()
            status = Path(f"/proc/{session.server().pid}/status").read_text()
            figures["the server's peak memory, MB"] = (
                int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
            )
            figures["the server's CPU time, ms"] = 1000 * sum(session.server().cpu_times()[:2])
            session.send("SessionEnd")
            figures["a call with no server, as after 30 idle minutes, ms"] = session.call("ls")
            return figures
        finally:
            session.send("SessionEnd")


for agent, lines in (("Claude Code", claude_lines), ("Codex", codex_lines)):
    heading(f"editact hook, 5, 1,000 and 10,000 steps into a session of {agent}")
    few, usual, many = (measure(lines, steps) for steps in STEPS)
    for name in few:
        shown = f"{few[name]:.0f}, {usual[name]:.0f}, {many[name]:.0f}"
        row(name, shown, f"{many[name] / usual[name]:.1f} times")
print("  Targets: with a server, under 150 ms at 5 steps and 300 at 1,000. Then at most 10 times.")
floor = "import asyncio, yaml; from pydantic import BaseModel; type('A', (BaseModel,), {})"
took = median_ms(lambda: subprocess.run([sys.executable, "-c", floor], check=True), TIMES)
row("for comparison: only importing pydantic, asyncio and yaml", f"{took:.0f} ms")
