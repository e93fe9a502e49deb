"""A model that labels past turns with hindsight, and the four filters on its labels."""

import asyncio
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from editact.config.settings import Settings
from editact.core.decisions import Label, Step
from editact.core.folding import fold
from editact.core.messages import Message
from editact.core.progress import warn_once
from editact.core.protocols import Request
from editact.editing.checks.validity import cannot_run
from editact.editing.judges.llm import read_verdict
from editact.editing.policy import Policy, matches
from editact.editing.profiles.shared import transcript
from editact.io.files import read_text
from editact.models.role import HISTORY_SHARE, RoleModel
from editact.records.labels import Hindsight

CONSISTENCY, ALIGNMENT = "label consistency", "action-observation alignment"
VALIDITY, NO_HINDSIGHT = "action validity", "no hindsight in the reasoning"
FILTERS = (VALIDITY, ALIGNMENT, CONSISTENCY, NO_HINDSIGHT)

PROMPTS = {
    path.stem: Message.of("system", read_text(path).strip())
    for path in sorted(Path(__file__).with_name("prompts").iterdir())
}
_LOOKS_BACK = re.compile(
    r"\b(?:in hindsight|in retrospect|(?:it|this|that|which) turn(?:s|ed) out|(?:later|subsequent) "
    r"(?:turns?|steps?|results?) (?:show|confirm|reveal)\w*|suggested label)\b",
    re.IGNORECASE,
)
_TELLING_WORD = re.compile(r"(?=[\w./-]*(?:\d|\w[_./]\w))\w[\w./-]{3,80}\w")


class Past(NamedTuple):
    """A turn as it ran, with all that came after it."""

    event: int
    step: Step
    later: list[Message]
    settings: Settings


class Annotator:
    """Its model is the judge's. Votes see the whole run, and the reasoning sees only the past."""

    def __init__(self, settings: Settings, votes: int = 1) -> None:
        self.model, self._votes = RoleModel(settings, "judge"), votes
        if votes > 1 and self.model.is_greedy:
            warn_once(
                "each vote will be the same, so agreement means nothing; set judge.temperature"
            )

    async def label(self, past: Past) -> Hindsight:
        """Label a turn, or say which filter dropped it. The free filters come first."""
        found = Hindsight(event=past.event, model=self.model.endpoint.model or "")
        if fault := _plain_fault(past):
            return found.changed(dropped=fault)
        replies = await asyncio.gather(*(self._vote(past) for _ in range(self._votes)))
        votes = [verdict.label if (verdict := read_verdict(r)) else None for r in replies]
        label, count = Counter(votes).most_common(1)[0]
        found = found.changed(votes=votes)
        if 2 * sum("<aligned>no" in reply.text.lower() for reply in replies) > len(votes):
            return found.changed(dropped=ALIGNMENT)
        if label is None or 2 * count <= len(votes):
            return found.changed(dropped=CONSISTENCY)
        reply = await self._about("foresight", past.step, f"The suggested label is {label}.")
        verdict = read_verdict(reply)
        found = found.changed(label=label, reasoning=verdict.reason if verdict else "")
        if verdict is None or verdict.label != label or not verdict.reason:
            return found.changed(dropped=CONSISTENCY)
        return found.changed(dropped=NO_HINDSIGHT) if _looks_ahead(verdict.reason, past) else found

    async def keeps(self, step: Step, label: Label) -> bool:
        """Review an item for a benchmark."""
        reply = await self._about("review", step, f"Its label is {label}.")
        return re.findall(r"<keep>\s*(\w+)", reply.text.lower()) == ["yes"]

    async def _vote(self, past: Past) -> Message:
        """The run comes first and the question last, so a server's cache serves every turn."""
        run = [*past.step.history, past.step.proposal, *past.later]
        number = sum(message.role == "assistant" for message in past.step.history) + 1
        results = past.later[: len(past.step.proposal.calls) or 1]
        turn = transcript([past.step.proposal, *results])
        question = f"Label this turn, which is turn {number}:\n{turn}"

        def write(shown: list[Message]) -> Request:
            text = _numbered(shown, run) + question
            return Request(messages=[PROMPTS["hindsight"], Message.of("user", text)], temperature=1)

        return (await self.model.ask_about(run, write)).message

    async def _about(self, prompt: str, step: Step, ending: str) -> Message:
        def write(shown: list[Message]) -> Request:
            text = transcript([*shown, step.proposal], f"The last turn has not run. {ending}")
            return Request(messages=[PROMPTS[prompt], Message.of("user", text)])

        return (await self.model.ask_about(step.history, write)).message

    def tokens_for(self, past: Past) -> int:
        """Estimate the prompt tokens that a turn will take."""
        room = int(self.model.context_tokens * HISTORY_SHARE)
        before = sum(message.tokens for message in fold(past.step.history, room))
        whole = min(room, before + sum(message.tokens for message in past.later))
        return (
            self._votes * (whole + PROMPTS["hindsight"].tokens)
            + before
            + PROMPTS["foresight"].tokens
        )


def _numbered(shown: list[Message], run: list[Message]) -> str:
    numbers = {id(m): n for n, m in enumerate((m for m in run if m.role == "assistant"), start=1)}
    return "".join(
        f"Turn {numbers.get(id(m))}:\n" * (id(m) in numbers) + transcript([m]) for m in shown
    )


def _plain_fault(past: Past) -> str | None:
    step, policy = past.step, Policy(past.settings)
    written = len(policy.text.actions(step.proposal.text)) if policy.text.applies(step) else 0
    malformed = (
        past.settings.text_actions.exactly_one and policy.text.applies(step) and written != 1
    )
    if malformed or any(c.values is None or cannot_run(c, step) for c in step.proposal.calls):
        return VALIDITY
    awaited = [c for c in step.proposal.calls if not matches(c.name, past.settings.finish_tools)]
    results = past.later[: len(awaited)]
    return None if [m.role for m in results] == ["tool"] * len(awaited) else ALIGNMENT


def _looks_ahead(reasoning: str, past: Past) -> bool:
    """Whether it speaks of the outcome, or holds a path, name or number that only came later."""
    known = transcript([*past.step.history, past.step.proposal])
    unknown = (word for word in _TELLING_WORD.findall(reasoning) if word not in known)
    leaked = any(word in message.text for word in unknown for message in past.later)
    return leaked or bool(_LOOKS_BACK.search(reasoning))
