"""What a judge adds to a step on a real server, about 4,000 tokens into a run.

The embedded model is actor and judge. Each turn is the actor's own, and each result is fixed.
"""

import asyncio
import logging
import statistics
import sys
from collections import defaultdict

from llama import llama_server, require
from measure import heading, row
from session import EARLIER, TOOLS, Timed, judging, opening, timed, turn

from editact import Step
from editact.config.loading import load_settings
from editact.loop.actor import Actor

require("smol.gguf")
logging.disable(logging.WARNING)

MEASURED = 6


async def steps(served):
    actor = Actor(load_settings(actor=served | {"max_tokens": 150}))
    history = opening() + [message for number in range(EARLIER) for message in turn(number)]
    judges = {kind: judging(served, kind, "shared") for kind in ("rules", "learned", "fast", "llm")}
    judges["compact"] = judging(served, "fast", "compact")
    found = defaultdict(list)
    for number in range(MEASURED + 1):
        found["actor"].append(await timed(actor.propose(history, TOOLS)))
        step = Step(history=list(history), proposal=found["actor"][-1].result.message, tools=TOOLS)
        # These two share a prefix, so they take turns: neither may find the other's work cached.
        for name in ("rules", "learned", "compact", ("llm", "fast")[(number + 1) % 2]):
            found[name].append(await timed(judges[name](step)))
        print(f"step {number} of {MEASURED}", file=sys.stderr)
        if not number:
            found.clear()  # That step only filled the caches.
        history += [step.proposal, turn(EARLIER + number)[1]]
    return found


with llama_server("smol.gguf", slots=3) as served:
    found = asyncio.run(steps(served))
medians = {
    name: Timed(*map(statistics.median, zip(*(each[:3] for each in calls), strict=True)))
    for name, calls in found.items()
}
heading("A step on llama.cpp's server, medians with a warm cache")
for name, (seconds, read, written, _) in medians.items():
    labels = sum(bool(getattr(each.result, "label", None)) for each in found[name])
    whole = 1 + seconds / medians["actor"].seconds
    note = f"{labels} of {len(found[name])} labelled; a step takes {whole:.2f} of react's"
    work = f"{name}: {read:.0f} tokens read anew, {written:.0f} written"
    row(work, f"{seconds:.3f} s", note * (name != "actor"))
fast, llm = medians["fast"], medians["llm"]
row("llm, against fast", f"{llm.seconds / fast.seconds:.1f} times", "target: 5")
a_token = (llm.seconds - fast.seconds) / (llm.written - fast.written)
row("the reply from which that target holds", f"{4 * fast.seconds / a_token:.0f} tokens")
