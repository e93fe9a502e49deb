"""Bringing new tools to the state after some recorded steps, and saying how it differs."""

from collections.abc import Sequence

from editact.compare.clock_times import without_times
from editact.io.redaction import MASK
from editact.loop.agent import Agent
from editact.loop.strategies.forking import RecordedStep
from editact.reports.text import call_line
from editact.tools.search.tools import ReadPage, Search

SHOWN_CHARACTERS = 120

# They hold no state, and reading a page again would cost a model's tokens.
_STATELESS = (Search.spec, ReadPage.spec)
_TIMED_OUT = "[The command timed out and was killed.]"


def masked_key(steps: Sequence[RecordedStep]) -> str | None:
    """Say where the record masks a key, since the actor saw the key itself."""
    for number, step in enumerate(steps, start=1):
        if MASK in repr((step.decision.message, [each.message for each in step.results])):
            return f"step {number} holds a key, which its record masks"
    return None


async def replay(agent: Agent, steps: Sequence[RecordedStep]) -> str | None:
    """Run the recorded calls again, with an agent's tools.

    Returns:
        The first result that differs from the recorded one, in words, or None.
    """
    toolbox = agent.toolbox
    stateless = {spec.name for spec in toolbox.specs if spec in _STATELESS}
    for number, step in enumerate(steps, start=1):
        calls = () if step.is_cut else step.calls
        for call, result in zip(calls, step.results, strict=False):
            if call.name in stateless:
                continue
            outcome = await toolbox.run(call, agent.actor.model.context_tokens // len(calls), None)
            if difference := _difference(result.message["content"], outcome.text):
                return f"step {number}, {call_line(call):.{SHOWN_CHARACTERS}}: {difference}"
    return None


def _difference(before: str, now: str) -> str | None:
    """The order of lines does not count, as `find` and `grep -r` have none of their own."""
    if before.endswith(_TIMED_OUT) and now.endswith(_TIMED_OUT):
        return None
    old, new = (sorted(without_times(text).split("\n")) for text in (before, now))
    if old == new:
        return None
    gone, come = (
        next((line for line in ours if line not in others), "")[:SHOWN_CHARACTERS]
        for ours, others in ((old, set(new)), (new, set(old)))
    )
    if not (gone or come):
        return f"it gave {len(old):,} lines, and now {len(new):,}"
    return f"it gave {gone!r}, and now {come!r}"
