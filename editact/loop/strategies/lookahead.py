"""`lookahead`: the simulator predicts each proposed turn's results, for the selector to see."""

import asyncio

from editact.core.errors import ModelError, describe
from editact.core.messages import Message, ToolCall, task_in
from editact.core.progress import log
from editact.editing.selector import all_alike
from editact.io.redaction import redact
from editact.loop.agent import Agent
from editact.world.domains import domain_of
from editact.world.predictor import Briefing, Prediction
from editact.world.turns import Exchange, exchanges_in


async def predict_results(
    agent: Agent, history: list[Message], turns: list[Message]
) -> tuple[list[list[Prediction]], str]:
    """Return the predicted results of each turn's calls, and why any are missing.

    There are none unless the strategy is `lookahead` and the turns differ.
    """
    settings, predictor, tools = agent.models.settings, agent.models.predictor, agent.toolbox.specs
    if agent.models.strategy.kind != "lookahead" or not predictor or all_alike(turns):
        return [[] for _ in turns], ""
    domain, simulation = domain_of(settings, tools), settings.simulation
    briefing = Briefing(domain, tools, task_in(history), simulation.state, simulation.instruction)
    past, failures = exchanges_in(history, settings), list[str]()

    async def predict(calls: list[ToolCall]) -> list[Prediction]:
        exchanges, results = list(past), list[Prediction]()
        try:
            for call in calls:
                results.append(await predictor.predict(briefing, exchanges, call))
                exchanges.append(Exchange(call, results[-1].text))
        except ModelError as error:
            failures.append(redact(f"the simulator failed: {describe(error)}"))
        return results

    candidates = [[c for c in turn.calls if not agent.toolbox.ends_run(c)] for turn in turns]
    keys = [tuple((call.name, call.arguments) for call in calls) for calls in candidates]
    distinct = dict(zip(keys, candidates, strict=True))
    predicted = await asyncio.gather(*map(predict, distinct.values()))
    if failures:
        log.warning("a candidate has no prediction, because %s", failures[0])
    by_key = dict(zip(distinct, predicted, strict=True))
    return [by_key[key] for key in keys], next(iter(failures), "")
