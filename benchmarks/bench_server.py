"""What a judge adds to a step on a real server, about 4,000 tokens into a run.

It needs the embedded model on llama.cpp's server at LLAMA_URL, as in docs/servers.md. The history
is fixed, so that each judge has the same work. The actor really writes each turn, and the fixed one
then takes its place.
"""

import asyncio
import inspect
import logging
import os
import statistics
import textwrap
import time
from collections import defaultdict
from pathlib import Path

from measure import heading, row, skip

from editact import Editor, Message, Request, Step
from editact.core.config import load_settings
from editact.core.usage import metered
from editact.loop.actor import Actor
from editact.models.role import RoleModel
from editact.tools.finish import Finish
from editact.tools.shell import ExecuteBash

if not (URL := os.environ.get("LLAMA_URL")):
    skip("LLAMA_URL is not set")
logging.disable(logging.WARNING)

SERVED = {
    "model": "smol",
    "base_url": URL,
    "actions": "text",
    "timeout_sec": 1200,
    "temperature": 0,
}
TOOLS = (ExecuteBash.spec, Finish.spec)
FITTED = Path(__file__).parents[1] / "tests/training/version_1"
SOURCE = inspect.getsource(textwrap).splitlines()
EARLIER, MEASURED, LINES = 13, 6, 12


def turn(number):
    """Read on in a file of Python's own, a few lines at a time."""
    first, last = number * LINES + 1, (number + 1) * LINES
    command = {"command": f"sed -n {first},{last}p textwrap.py"}
    call = {"id": f"c{number}", "function": {"name": "execute_bash", "arguments": command}}
    thought = f"I have not yet seen where tabs are expanded, so I read lines {first} to {last}."
    proposal = Message.of("assistant", thought, tool_calls=[call])
    return proposal, Message.of(
        "tool", "\n".join(SOURCE[first - 1 : last]), tool_call_id=call["id"]
    )


def judging(kind, profile):
    section = {"kind": kind, "path": FITTED, "max_tokens": 150}
    review = Editor(world_model=SERVED, judge=section, profile=profile, mode="observe").stages
    return lambda step: review.parts.judge.judge(step, 0)


async def timed(work):
    """Return the seconds, the tokens read anew and written, and whether the reply was usable."""
    started, usable = time.perf_counter(), True
    with metered() as usage:
        try:
            await work
        except Exception:
            usable = False
    read = sum(each.prompt_tokens - each.cached_tokens for each in usage.values())
    written = sum(each.completion_tokens for each in usage.values())
    return time.perf_counter() - started, read, written, usable


async def steps():
    actor = Actor(load_settings(actor=SERVED | {"max_tokens": 150}))
    history = [actor.system(TOOLS), Message.of("user", "Which method in textwrap.py expands tabs?")]
    history += [message for number in range(EARLIER) for message in turn(number)]
    kinds = ("rules", "learned", "fast", "llm")
    judges = {kind: judging(kind, "shared") for kind in kinds} | {
        "compact": judging("fast", "compact")
    }
    found = defaultdict(list)
    for number in range(MEASURED + 1):
        proposal, result = turn(EARLIER + number)
        step = Step(history=list(history), proposal=proposal, tools=TOOLS)
        found["actor"].append(await timed(actor.propose(history, TOOLS)))
        # These two share a prefix, so they take turns: neither may find the other's work cached.
        for name in ("rules", "learned", "compact", ("fast", "llm")[number % 2]):
            found[name].append(await timed(judges[name](step)))
        if not number:
            found.clear()  # That step only filled the caches.
        history += [proposal, result]
    return found


async def engine(endpoint):
    """Return the tokens a second in reading and in writing, after a call that warms it up."""
    model, rates = RoleModel(load_settings(actor=endpoint), "actor"), []
    for text, cap in (("Hello.", 1), ("\n".join(SOURCE[300:350]), 1), ("Tell a long story.", 48)):
        asked = Request(messages=[Message.of("user", f"{time.time()} {text}")], max_tokens=cap)
        seconds, read, written, _ = await timed(model.ask(asked))
        rates.append((read, written, seconds))
    (_, (read, _, reading), (prompt, written, writing)) = rates
    return read / reading, written / (writing - prompt * reading / read)


found = asyncio.run(steps())
medians = {
    name: [statistics.median(c) for c in zip(*each, strict=True)] for name, each in found.items()
}
heading("A step on llama.cpp's server, medians with a warm cache")
for name, (seconds, read, written, _) in medians.items():
    usable = f"{sum(each[3] for each in found[name])} of {len(found[name])} usable"
    whole = (
        ""
        if name == "actor"
        else f"; a step takes {1 + seconds / medians['actor'][0]:.2f} of react's"
    )
    row(
        f"{name}: {read:.0f} tokens read anew, {written:.0f} written",
        f"{seconds:.3f} s",
        usable + whole,
    )
row("llm, against fast", f"{medians['llm'][0] / medians['fast'][0]:.1f} times", "target: 5")

heading("Tokens a second, reading and writing")
for name, endpoint in (("llama.cpp's server", SERVED), ("in this process", {})):
    row(name, "{:.0f} and {:.1f}".format(*asyncio.run(engine(endpoint))))
