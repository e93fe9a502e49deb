"""EditAct with one part taken out, to see what that part is worth."""

import random
import time
from pathlib import Path

from editact.core.decisions import Decision, Revision, Step, Verdict
from editact.core.messages import Message
from editact.core.protocols import RETRY_TEMPERATURE
from editact.core.usage import add_usage, metered
from editact.editing import compose
from editact.editing.review import Review
from editact.io.files import read_text
from editact.loop.actor import Actor

_HINT = Path(__file__).parents[1] / "prompts" / "hint.md"


class RandomGate:
    """Flags a share of turns, whatever they hold."""

    def __init__(self, rate: float) -> None:
        self._rate = rate

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Draw once for a turn, so that one with several calls is no likelier to be flagged."""
        flagged = not call and random.random() < self._rate
        return (
            Verdict(label="noisy", reason="drawn at random", stage="random")
            if flagged
            else Verdict(label=None)
        )


class NoReviser:
    """Stands where `resample` needs no reviser, so that none is loaded."""

    def revise(self, step: Step) -> Revision:
        """It is never called."""
        raise NotImplementedError


async def replace(
    kind: str, review: Review, actor: Actor, step: Step, judged: Decision
) -> Decision:
    """Replace a noisy turn in the way that the strategy of this kind does."""
    replaced = await _replaced(kind, review, actor, step, judged)
    if replaced.intervention != "rewrite":
        return replaced
    return replaced.changed(message=review.marked(replaced.message, step))


async def _replaced(
    kind: str, review: Review, actor: Actor, step: Step, judged: Decision
) -> Decision:
    if kind == "resample":
        return await _asked_again(actor, step, judged, [])
    revised = await review.revise(step, judged)
    if revised.intervention != "rewrite":
        return revised
    ours, theirs = Message.from_chat(revised.message), step.proposal
    if kind == "hint":
        hint = Message.of("user", read_text(_HINT).strip().format(hint=ours.reasoning or ours.text))
        undone = revised.changed(message=theirs.chat, intervention="none")
        return await _asked_again(actor, step, undone, [hint])
    if kind == "action-only" and ours.calls:
        return revised.changed(message=theirs.chat | {"tool_calls": ours.chat["tool_calls"]})
    if kind == "reasoning-only":
        thought = Revision(
            reasoning=ours.reasoning or ours.text, reply="" if theirs.calls else theirs.text
        )
        calls = {"tool_calls": theirs.chat["tool_calls"]} if theirs.calls else {}
        return revised.changed(message=compose.rewritten(thought, step, review.settings) | calls)
    return revised


async def _asked_again(
    actor: Actor, step: Step, judged: Decision, extra: list[Message]
) -> Decision:
    """Commit the actor's next try, unjudged. `extra` is in that one request only."""
    started = time.perf_counter()
    with metered() as usage:
        reply = await actor.propose(
            [*step.history, *extra], step.tools, 0 if extra else RETRY_TEMPERATURE
        )
    took = judged.seconds.get("actor", 0) + time.perf_counter() - started
    decision = judged.changed(
        usage=add_usage(judged.usage, usage), seconds=judged.seconds | {"actor": took}
    )
    if reply.cut:
        return decision.changed(intervention="fallback", reason="the second try hit the token cap")
    return decision.changed(message=reply.message.chat, intervention="rewrite")
