"""`best3-step` and `lookahead`: the actor proposes several turns, and a selector keeps one."""

import asyncio

from editact.core.decisions import Decision, measured, with_cost
from editact.core.errors import UnusableReplyError
from editact.core.messages import Message
from editact.core.progress import show_status
from editact.core.protocols import Completion
from editact.loop.agent import Agent
from editact.loop.state import State, pending, proposed
from editact.loop.strategies.lookahead import predict_results


async def propose(agent: Agent, state: State) -> State:
    """Ask the actor for several turns, each in its own request, since not all servers take `n`."""
    show_status(f"step {state['steps'] + 1}: propose")
    history, count = agent.history(state), agent.models.strategy.proposals
    with measured("actor") as cost:
        requests = (agent.actor.propose(history, agent.toolbox.specs) for _ in range(count))
        replies = _usable(await asyncio.gather(*requests, return_exceptions=True))
    turns = [reply.message.chat for reply in replies]
    decision = with_cost(Decision.unchanged(turns[0]), cost)
    return proposed(decision, replies[0].cut) | State(candidates=turns if len(turns) > 1 else [])


def _usable(outcomes: list[Completion | BaseException]) -> list[Completion]:
    """Drop the replies that were empty or cut, unless all were."""
    replies = [each for each in outcomes if isinstance(each, Completion)]
    for error in (each for each in outcomes if isinstance(each, BaseException)):
        if not (replies and isinstance(error, UnusableReplyError)):
            raise error
    return [reply for reply in replies if not reply.cut] or replies[:1]


async def select(agent: Agent, state: State) -> State:
    """Keep one of the proposed turns."""
    assert agent.models.selector
    show_status(f"step {state['steps'] + 1}: select")
    history, turns = agent.history(state), [Message.from_chat(t) for t in state["candidates"]]
    with measured("selector") as cost:
        predictions, failure = await predict_results(agent, history, turns)
        shown = [
            [turn, *(Message.of("tool", each.text) for each in results)]
            for turn, results in zip(turns, predictions, strict=True)
        ]
        choice = await agent.models.selector.best_turn(history, shown)
    decision = committing(
        with_cost(pending(state), cost), turns[choice.position], choice.fallback or failure
    )
    extra = {
        "candidates": state["candidates"],
        "chosen": choice.position + 1,
        "reason": choice.reason,
    }
    if any(predictions):
        extra["simulated"] = [[{"text": p.text} | p.notes for p in each] for each in predictions]
    return State(pending=decision.model_dump(), event_fields={"extra": extra})


def committing(decision: Decision, chosen: Message, failure: str) -> Decision:
    """Record the chosen turn as the actor's own. A `failure` makes the decision a fallback."""
    intervention = "fallback" if failure else "none"
    return decision.changed(
        message=chosen.chat, proposal=chosen.chat, intervention=intervention, reason=failure
    )
