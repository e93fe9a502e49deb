"""What a check is given: one proposed action, and the actions before it."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from editact.config.settings import Settings
from editact.core.decisions import Step
from editact.core.messages import ANSWER_TOOL
from editact.core.schemas import find_tool
from editact.editing.checks import effects
from editact.editing.judges.actions import Action, latest_first, proposed
from editact.editing.policy import Policy, matches
from editact.editing.profiles.base import SHELL_TOOLS

LATEST_ACTIONS = 30
QUOTED_CHARACTERS = 160
# A longer task is a report, which names and asks more than the work has to deal with.
MAX_TASK_CHARACTERS = 400

_QUESTION = re.compile(
    r"\?|(?:^|[.:] +)(?:what|which|who|when|where|how|tell|give|report|count|name|say|answer"
    r"|work out)\b",
    re.IGNORECASE | re.MULTILINE,
)
_ADMITS_FAILURE = re.compile(
    r"\b(?:unable|cannot|can ?not|can't|couldn't|could not|impossible|give up|giving up|failed"
    r"|fails|failing|error|unavailable|unfortunately|sorry|denied|missing|no such|there (?:is|are)"
    r" no|(?:not|n't) (?:be )?(?:exist|found|find|able|available|possible|present|work|pass))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Context:
    """A step, read as actions.

    Attributes:
        action: The proposed call or text action. None for a reply that has neither.
        siblings: The actions of the same turn that would run before it.
    """

    step: Step
    action: Action | None
    siblings: list[Action]
    settings: Settings
    policy: Policy

    @cached_property
    def earlier(self) -> list[Action]:
        """The latest actions since the user last spoke, the newest first."""
        walk = takewhile(bool, latest_first(self.step, self.policy))
        return list(filter(None, islice(walk, LATEST_ACTIONS)))

    @cached_property
    def task(self) -> str:
        """What the user last said."""
        return next((m.text for m in reversed(self.step.history) if m.role == "user"), "")

    @property
    def shell(self) -> str:
        """The name of the tool that is a shell, or ""."""
        names = (*SHELL_TOOLS, "shell", *self.settings.shell_tools)
        return next((tool.name for tool in self.step.tools if matches(tool.name, names)), "")

    @property
    def has_shell(self) -> bool:
        """Whether a tool is a shell, or the pattern of the agent's text actions names bash."""
        pattern = None if self.step.tools else self.settings.text_actions.action
        return bool(self.shell or (pattern and "bash" in pattern.pattern))

    @property
    def is_question(self) -> bool:
        """Whether the task asks for an answer, and not only for a change."""
        return bool(_QUESTION.search(self.task[-2000:]))

    @cached_property
    def answer(self) -> str | None:
        """What the step hands in, or None if it does not end the agent's work."""
        step = self.step
        if self.action is None:
            return step.proposal.text.strip() if self.policy.text.ends_in_a_reply(step) else None
        call, tool = self.action.call, find_tool(self.action.call.name, step.tools)
        if matches(call.name, self.settings.finish_tools) or (
            tool and tool.chat.get("type") == ANSWER_TOOL
        ):
            return self.action.text if call.values else ""
        return self.action.text if self.policy.text.finishes(self.action.text) else None

    @property
    def gives_up(self) -> bool:
        """Whether the step ends the work, and says that it did not succeed."""
        if self.answer is None:
            return False
        said = f"{self.step.proposal.thought[-1000:]}\n{self.answer[:1000]}"
        return bool(_ADMITS_FAILURE.search(said.replace("\u2019", "'")))

    def only_reads(self, action: Action) -> bool:
        """Whether an action changes nothing, by its form or by `read_only_tools`."""
        return matches(action.call.name, self.settings.read_only_tools) or effects.only_reads(
            action
        )


def contexts_of(step: Step, call: int | None, settings: Settings, policy: Policy) -> list[Context]:
    """Return a context for one call of the proposal, or for each action if `call` is None."""
    actions = proposed(step, policy)
    return [
        Context(step, action, actions[:position], settings, policy)
        for position, action in enumerate(actions)
        if call in (None, position)
    ] or [Context(step, None, [], settings, policy)]


def quoted(evidence: str | Action) -> str:
    """Return a text or an action on one short line, in backticks."""
    if isinstance(evidence, Action):
        call = evidence.call
        evidence = effects.command_of(evidence) or f"{call.name} {call.arguments}"
    line = " ".join(evidence[: 4 * QUOTED_CHARACTERS].split())
    return f"`{line[:QUOTED_CHARACTERS]}{'...' * (len(line) > QUOTED_CHARACTERS)}`"
