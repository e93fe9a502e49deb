"""Restoring a sandbox by repeating recorded calls, and describing any result that differs."""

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


def find_masked_key(steps: Sequence[RecordedStep]) -> str | None:
    """Describe the first step whose record masks an API key, and so is not what the actor saw."""
    for number, step in enumerate(steps, start=1):
        if MASK in repr((step.decision.message, [each.message for each in step.results])):
            return f"step {number} holds a key, which its record masks"
    return None


async def repeat_calls(agent: Agent, steps: Sequence[RecordedStep]) -> str | None:
    """Run the recorded calls with an agent's tools, and describe the first result that differs."""
    toolbox = agent.toolbox
    stateless = {spec.name for spec in toolbox.specs if spec in _STATELESS}
    for number, step in enumerate(steps, start=1):
        calls = () if step.is_cut else step.calls
        for call, result in zip(calls, step.results, strict=False):
            if call.name in stateless:
                continue
            outcome = await toolbox.run(call, agent.actor.model.context_tokens // len(calls))
            if difference := _difference(result.message["content"], outcome.text):
                return f"step {number}, {call_line(call):.{SHOWN_CHARACTERS}}: {difference}"
    return None


def _difference(before: str, now: str) -> str | None:
    """Describe how two results differ. Line order is ignored, as `find` and `grep -r` vary it."""
    if before.endswith(_TIMED_OUT) and now.endswith(_TIMED_OUT):
        return None
    old, new = (sorted(without_times(text).split("\n")) for text in (before, now))
    if old == new:
        return None
    removed, added = (
        next((line for line in lines if line not in others), "")[:SHOWN_CHARACTERS]
        for lines, others in ((old, set(new)), (new, set(old)))
    )
    if not (removed or added):
        return f"it gave {len(old):,} lines, and now {len(new):,}"
    return f"it gave {removed!r}, and now {added!r}"
