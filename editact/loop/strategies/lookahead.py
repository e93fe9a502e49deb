"""`lookahead`: what each proposed turn would bring, by the simulator's guess."""

import asyncio
import logging
from collections.abc import Sequence

from editact.core.errors import ModelError, describe
from editact.core.messages import ToolCall
from editact.io.redaction import redact
from editact.world.predictor import Briefing, Prediction, Predictor
from editact.world.turns import Exchange

log = logging.getLogger("editact")


async def foresee(
    predictor: Predictor,
    briefing: Briefing,
    past: Sequence[Exchange],
    candidates: Sequence[Sequence[ToolCall]],
) -> tuple[list[list[Prediction]], str]:
    """Return the results of each candidate's calls, and why any are missing."""
    faults: list[str] = []

    async def results_of(calls: Sequence[ToolCall]) -> list[Prediction]:
        seen, made = list(past), list[Prediction]()
        try:
            for call in calls:
                made.append(await predictor.predict(briefing, seen, call))
                seen.append(Exchange(call, made[-1].text))
        except ModelError as error:
            faults.append(redact(f"the simulator failed: {describe(error)}"))
        return made

    keys = [tuple((call.name, call.arguments) for call in calls) for calls in candidates]
    distinct = dict(zip(keys, candidates, strict=True))
    made = dict(
        zip(distinct, await asyncio.gather(*map(results_of, distinct.values())), strict=True)
    )
    if faults:
        log.warning("a candidate has no prediction, because %s", faults[0])
    return [made[key] for key in keys], next(iter(faults), "")
