"""A `fast` and an `llm` verdict on a real server, once `warm_cache` has had the history read."""

import asyncio
import logging
import statistics

from llama import llama_server, require
from measure import heading, row
from session import EARLIER, TOOLS, judging, opening, timed, turn

from editact import Editor, Step

STEPS = 3

require("smol.gguf")
logging.disable(logging.WARNING)


async def verdicts(served):
    review = Editor(world_model=served, profile="shared", warm_cache=True).reviewer
    judges = {kind: judging(served, kind, "shared") for kind in ("fast", "llm")}
    history = opening() + [message for number in range(EARLIER) for message in turn(number)]
    found = {kind: [] for kind in judges}
    for number in range(EARLIER, EARLIER + STEPS):
        proposal, result = turn(number)
        step = Step(history=list(history), proposal=proposal, tools=TOOLS)
        for kind, judge in judges.items():
            await review.calls.warm(history, TOOLS)  # That also drops the other judge's work.
            found[kind].append(await timed(judge(step)))
        history += [proposal, result]
    return found


with llama_server("smol.gguf") as served:
    found = asyncio.run(verdicts(served))
heading("A verdict about 4,000 tokens into a run, with warm_cache")
for kind, calls in found.items():
    for seconds, read, written, _ in calls:
        row(f"{kind}: {read} tokens read anew, {written} written", f"{seconds:.1f} s")
fast, llm = (statistics.median(each.seconds for each in calls) for calls in found.values())
row("llm, against fast, by their medians", f"{llm / fast:.1f} times", "target: 5")
