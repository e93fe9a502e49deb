"""The loop's own cost of one step: propose, judge, act and record, with nothing folded."""

import statistics
import tempfile
import time
from pathlib import Path

from instant import THOUGHT, TURNS, instant_server
from measure import heading, row

from editact import Completion, Message, ToolSpec
from editact.config.loading import load_settings
from editact.core.concurrency import run_sync
from editact.loop.agent import Agent
from editact.loop.graph import compile_agent
from editact.loop.models import AgentModels
from editact.records.format import Run
from editact.records.writer import RunWriter

STEPS, WINDOW = 500, 20
OUTPUT = 'if a < b:\n    print("line")\n' * 40


class Instant:
    async def complete(self, request):
        judging = request.tool_choice == "none"
        return Completion(message=Message.from_chat(TURNS["judge" if judging else "actor"]))


class Read:
    spec = ToolSpec.of("read", "Read a part.", {"type": "object"})

    def __init__(self):
        self.times = []

    def run(self, arguments):
        self.times.append(time.perf_counter())
        return OUTPUT


def step_ms(model=None, url=None):
    """Return the median time from one tool call to the next, around steps 20 and 500."""
    roles = {r: {"model": r, "base_url": url, "context_tokens": 10**7} for r in ("actor", "judge")}
    settings = load_settings(budget={"steps": STEPS + WINDOW}, **roles)
    if model:
        settings = load_settings(budget={"steps": STEPS + WINDOW}, actor={"context_tokens": 10**7})
    tool = Read()
    agent = Agent(AgentModels(settings, model), [tool])
    with tempfile.TemporaryDirectory() as folder:
        agent.record = RunWriter(Path(folder), Run(task="Read."))
        start = {"messages": [{"role": "user", "content": "Read."}]}
        state = run_sync(compile_agent(agent).ainvoke(start))
    assert state["usage"]["judge"]["calls"] == STEPS + WINDOW and not state["fallbacks"]
    gaps = [(b - a) * 1000 for a, b in zip(tool.times, tool.times[1:], strict=False)]
    return [statistics.median(gaps[at - WINDOW : at + WINDOW]) for at in (WINDOW, STEPS)]


heading(
    f"One judged step, with {STEPS * len(THOUGHT + OUTPUT) / 1e6:.2f} MB of history at step {STEPS}"
)
with instant_server() as server:
    for name, given, target in (
        ("in-process", {"model": Instant()}, 10),
        ("HTTP", {"url": server}, 20),
    ):
        early, late = step_ms(**given)
        row(f"{name} models, step {WINDOW}", f"{early:.1f} ms")
        row(f"{name} models, step {STEPS}", f"{late:.1f} ms", f"target: under {target}")
