"""Ablations: `revise` nodes that each leave out one part of a rewrite, to measure its worth."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from editact.core.decisions import Decision, Revision, Step, measured, with_cost
from editact.core.messages import Message
from editact.core.progress import show_status
from editact.core.protocols import RETRY_TEMPERATURE
from editact.editing import compose
from editact.io.files import read_text
from editact.loop.agent import Agent
from editact.loop.state import State, pending

_HINT = Path(__file__).parents[1] / "prompts" / "hint.md"


async def revise(agent: Agent, state: State) -> State:
    """Replace the noisy turn in the way that the agent's ablation does."""
    editor, kind = agent.models.editor, agent.models.strategy.kind
    assert editor
    show_status(f"step {state['steps'] + 1}: revise")
    step, decision = agent.step(state), pending(state)
    if kind != "resample":
        decision = await editor.reviewer.revise(step, decision)
    if kind == "resample" or decision.intervention == "rewrite":
        decision = await REWRITES[kind](agent, step, decision)
    if rewritten := decision.intervention == "rewrite":
        decision = decision.changed(
            message=editor.reviewer.restraint.marked(decision.message, step)
        )
    await editor.publish(step, decision)
    by_actor = rewritten and kind in ("resample", "hint")
    return State(
        pending=decision.model_dump(), event_fields={"author": "actor"} if by_actor else {}
    )


async def _resample(agent: Agent, step: Step, judged: Decision) -> Decision:
    return await _ask_again(agent, step, judged, RETRY_TEMPERATURE)


async def _hint(agent: Agent, step: Step, revised: Decision) -> Decision:
    """The actor sees the revision's reasoning as a user message, in one request only."""
    revision = Message.from_chat(revised.message)
    text = read_text(_HINT).strip().format(hint=revision.reasoning or revision.text)
    hinted = step.changed(history=[*step.history, Message.of("user", text)])
    return await _ask_again(agent, hinted, revised.changed(message=step.proposal.chat), 0)


async def _action_only(agent: Agent, step: Step, revised: Decision) -> Decision:
    if not (calls := revised.message.get("tool_calls")):
        return revised
    return revised.changed(message=step.proposal.chat | {"tool_calls": calls})


async def _reasoning_only(agent: Agent, step: Step, revised: Decision) -> Decision:
    revision, proposal = Message.from_chat(revised.message), step.proposal
    reply = "" if proposal.calls else proposal.text
    thought = Revision(reasoning=revision.reasoning or revision.text, reply=reply)
    calls = {"tool_calls": proposal.chat["tool_calls"]} if proposal.calls else {}
    return revised.changed(message=compose.rewritten(thought, step, agent.models.settings) | calls)


async def _ask_again(agent: Agent, step: Step, decision: Decision, temperature: float) -> Decision:
    """Commit the actor's next try, unjudged."""
    with measured("actor") as cost:
        reply = await agent.actor.propose(step.history, step.tools, temperature)
    decision = with_cost(decision, cost)
    if reply.cut:
        return decision.changed(intervention="fallback", reason="the second try hit the token cap")
    return decision.changed(message=reply.message.chat, intervention="rewrite")


REWRITES: dict[str, Callable[[Agent, Step, Decision], Awaitable[Decision]]] = {
    "resample": _resample,
    "hint": _hint,
    "action-only": _action_only,
    "reasoning-only": _reasoning_only,
}
