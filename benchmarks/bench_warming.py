"""A step with and without `warm_cache`, where actor and judge each have a server of their own.

LLAMA_URL and JUDGE_URL are two llama.cpp servers, each on its own core, with any model as `smol`.
"""

import asyncio
import os
import statistics
import time

from measure import heading, row, skip
from session import TOOLS, opening, served, turn

from editact import Editor, Request, Step
from editact.core.config import load_settings
from editact.models.role import RoleModel

if not (os.environ.get("LLAMA_URL") and os.environ.get("JUDGE_URL")):
    skip("LLAMA_URL and JUDGE_URL are not both set")

STEPS = 8


async def ratios():
    """The actor writes 50 tokens, and the judge one. Steps with and without warming take turns."""
    writing = {"max_tokens": 50, "extra_body": {"ignore_eos": True}}
    actor = RoleModel(load_settings(actor=served("LLAMA_URL") | writing), "actor")
    review = Editor(world_model=served("JUDGE_URL"), profile="shared", warm_cache=True).stages
    history, found = opening(), {True: [], False: []}
    for number in range(STEPS + 1):
        (proposal, result), warms = turn(number), number % 2 == 0
        started = time.perf_counter()
        warming = asyncio.ensure_future(review.warm(history, TOOLS) if warms else asyncio.sleep(0))
        await actor.ask(Request(messages=history, tools=TOOLS))
        alone = time.perf_counter() - started
        await warming
        asked = review.parts.profile.word_request(
            Step(history=history, proposal=proposal, tools=TOOLS), 0
        )
        await review.parts.models["judge"].ask(asked.changed(max_tokens=1))
        found[warms] += [(time.perf_counter() - started) / alone] if number else []
        history += [proposal, result]
    return found


heading("A step with a one-token verdict, against the actor's time alone, median")
for warms, found in asyncio.run(ratios()).items():
    row(f"warm_cache: {str(warms).lower()}", f"{statistics.median(found):.2f} times")
