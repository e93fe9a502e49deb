"""What a judge adds to a step on a real server, about 4,000 tokens into a run.

It needs the embedded model on llama.cpp's server at LLAMA_URL, as in docs/servers.md. The actor
really writes each turn, and the fixed one then takes its place.
"""

import asyncio
import logging
import os
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from measure import heading, row, skip
from session import SOURCE, TOOLS, opening, served, turn

from editact import Editor, Message, Request, Step
from editact.core.config import load_settings
from editact.core.errors import UnusableReplyError
from editact.core.usage import metered
from editact.loop.actor import Actor
from editact.models.role import RoleModel

if not os.environ.get("LLAMA_URL"):
    skip("LLAMA_URL is not set")
logging.disable(logging.WARNING)

SERVED = served("LLAMA_URL")
FITTED = Path(__file__).parents[1] / "tests/training/version_1"
EARLIER, MEASURED = 13, 6


def judging(kind, profile):
    """In a cascade, `fast` abstains where it gets no label, and so never calls on `llm`."""
    section = {"kind": kind, "path": FITTED, "max_tokens": 150, "confidence": 0}
    section |= {"kind": "cascade", "stages": ["fast", "rules"]} if kind == "fast" else {}
    review = Editor(world_model=SERVED, judge=section, profile=profile, mode="observe").stages
    return lambda step: review.parts.judge.judge(step, 0)


async def timed(work):
    """Return the seconds, the tokens read anew and written, and whether the reply was usable."""
    started, usable = time.perf_counter(), True
    with metered() as usage:
        try:
            usable = getattr(await work, "label", True) is not None
        except UnusableReplyError:
            usable = False
    read = sum(each.prompt_tokens - each.cached_tokens for each in usage.values())
    written = sum(each.completion_tokens for each in usage.values())
    return time.perf_counter() - started, read, written, usable


async def steps():
    actor = Actor(load_settings(actor=SERVED | {"max_tokens": 150}))
    history = opening() + [message for number in range(EARLIER) for message in turn(number)]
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
        for name in ("rules", "learned", "compact", ("llm", "fast")[number % 2]):
            found[name].append(await timed(judges[name](step)))
        print(f"step {number} of {MEASURED}", file=sys.stderr)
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
    usable = f"{sum(each[3] for each in found[name])} of {len(found[name])} answered"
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
