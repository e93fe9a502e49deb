"""`Facts`: what a history shows, for the checks and for the limits on an edit."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count, islice, takewhile
from typing import NamedTuple, Self

from editact.config.settings import ReviewSettings
from editact.core.decisions import Step
from editact.core.messages import ANSWER_TOOL, Message, ToolCall, ToolSpec
from editact.transcript.actions import Action, Conventions, calls_in, gist, gists, kind_of
from editact.transcript.speakers import Speaker, speaker_of

LATEST_ACTIONS = 30

_RESULT_ROLES = ("tool", "function")
_ACTING_ROLES = frozenset({"assistant", *_RESULT_ROLES})
_CODE_FILE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|c|cc|cpp|h|hpp|cs|rb|php|sh|swift|dart"
    r"|exs?|hs|ml|lua|pl|r|zig)$",
    re.IGNORECASE,
)
SCRATCH = re.compile(r"(?:/private|/var)?/tmp/[^/]*$")
_COMMENT = re.compile(
    r"^[ \t]*(?://|# |#$|/\*|\*(?: |/|$)).*|(?: //(?! \d)|  # )[^\"'\n]{0,200}$", re.M
)


class Said(NamedTuple):
    """A message from the user, from the agent's program, or in place of compacted turns."""

    speaker: Speaker
    text: str


class Facts:
    """A proposal and its history, as actions. Each attribute is read when it is first used.

    Attributes:
        history: The messages before the proposal.
        proposal: The assistant message under review.
        tools: The tools on offer.
    """

    def __init__(
        self,
        history: Sequence[Message],
        proposal: Message,
        tools: Sequence[ToolSpec],
        settings: ReviewSettings,
    ) -> None:
        self.history, self.proposal, self.tools = history, proposal, tools
        self._settings = settings
        self.text_actions = patterns = settings.text_actions
        answer_tools = (tool.name for tool in tools if tool.chat.get("type") == ANSWER_TOOL)
        self._conventions = Conventions(
            settings.shell_tools,
            settings.read_only_tools,
            (*settings.finish_tools, *answer_tools),
            None if tools else patterns.action,
            patterns.finish,
        )
        self._read: list[Action | Said] = []
        self._lock = threading.Lock()  # A user's checks run in threads.
        self._unread = _walk(history, self._conventions)

    @classmethod
    def of(cls, step: Step, settings: ReviewSettings) -> Self:
        """Return the facts of a `Step`, as these settings say to read it."""
        known = step.facts
        if (
            isinstance(known, cls)
            and known._settings is settings
            and known.history is step.history
            and (known.proposal, known.tools) == (step.proposal, step.tools)
        ):
            return known
        return cls(step.history, step.proposal, step.tools, settings)

    @cached_property
    def proposed(self) -> list[Action]:
        """The proposal's actions."""
        calls = calls_in(self.proposal, self._conventions.action)
        return [self.action(call) for call in calls]

    def action(self, call: ToolCall) -> Action:
        """Return what a call of the proposal would do."""
        return Action(call, self.proposal, self._conventions)

    def latest_first(self) -> Iterator[Action | Said]:
        """Yield the history's actions and what others said, the newest first."""
        for position in count():
            with self._lock:
                self._read += islice(self._unread, int(position == len(self._read)))
            if position == len(self._read):
                return
            yield self._read[position]

    @cached_property
    def actions(self) -> list[Action]:
        """All of the history's actions, the newest first."""
        return [each for each in self.latest_first() if isinstance(each, Action)]

    @cached_property
    def recent(self) -> list[Action]:
        """The latest 30 actions since anyone but the harness spoke, the newest first."""
        since = takewhile(
            lambda each: isinstance(each, Action) or each.speaker == "harness", self.latest_first()
        )
        return list(islice((each for each in since if isinstance(each, Action)), LATEST_ACTIONS))

    def may_be_repeated(self, action: Action) -> Iterator[bool]:
        """Say of each of the latest 30 calls, the newest first, whether it may equal this action.

        It is much quicker than reading `recent`.
        """
        pattern, own = self._conventions.action, gist(action.call)
        alike = (
            each == own
            for turn in reversed(self.history)
            if turn.role == "assistant"
            for each in turn.derive(gists, pattern)
        )
        return islice(alike, LATEST_ACTIONS)

    @cached_property
    def task(self) -> str:
        """What the user last said."""
        return next((each.text for each in self._speeches() if each.speaker == "user"), "")

    @cached_property
    def is_complete(self) -> bool:
        """Whether the history shows all that was done.

        It does not after a compaction or a subagent's report, or if the provider runs tools.
        """
        speakers = [each.speaker for each in self.latest_first() if isinstance(each, Said)]
        hosted = any(not (tool.is_function or tool.is_custom) for tool in self._acting_tools)
        return "user" in speakers and not ({"compaction", "report"} & set(speakers) or hosted)

    @cached_property
    def changed_files(self) -> list[str]:
        """The paths that actions are known to have changed, the latest first."""
        done = (each for each in self.actions if took_place(each))
        return list(dict.fromkeys(path for each in done for path in each.writes))

    @cached_property
    def test_runs(self) -> list[Action]:
        """The latest run of each test command, the newest first. See each one's `result.tests`."""
        latest: dict[str, Action] = {}
        for each in self.actions:
            if each.result and each.result.tests:
                latest.setdefault(test_command(each), each)
        return list(latest.values())

    def edits_since(self, run: Action) -> list[Action]:
        """Return the actions that have changed source code after this one, the newest first."""
        return [e for e in takewhile(lambda e: e is not run, self.actions) if changed_code(e)]

    @property
    def shell(self) -> str:
        """The name of the tool that is a shell, or ""."""
        for tool in self.tools:
            has_command = "command" in (tool.parameters.get("properties") or ())
            if kind_of(tool.name, has_command, self._conventions) == "shell":
                return tool.name
        return ""

    @property
    def has_shell(self) -> bool:
        """Whether a tool is a shell, or the pattern of the agent's text actions names bash."""
        pattern = self._conventions.action
        return bool(self.shell or (pattern and "bash" in pattern.pattern))

    def answer(self, action: Action | None) -> str | None:
        """Return what a proposed action or reply hands in, or None if it does not end the work."""
        if action is None:
            patterns, in_text = self.text_actions, self._conventions.action
            ends = not (patterns.finish or patterns.exactly_one) if in_text else self.tools
            return self.proposal.text.strip() if ends else None
        return (action.text if action.call.values else "") if action.finishes else None

    @property
    def _acting_tools(self) -> Iterator[ToolSpec]:
        return (
            t for t in self.tools if not re.search("search|fetch|answer", t.chat.get("type", ""))
        )

    def _speeches(self) -> Iterator[Said]:
        """Yield what others said, the newest first, without reading the actions between."""
        for place in reversed(range(len(history := self.history))):
            message = history[place]
            if message.role in _ACTING_ROLES:
                continue
            if not (place and _answers_text(history[place - 1], message, self._conventions)):
                yield message.derive(_said)


def _answers_text(turn: Message, after: Message, conventions: Conventions) -> bool:
    """Whether a user turn is the result of an action that was written as text."""
    is_answer = (turn.role, after.role) == ("assistant", "user") and not turn.calls
    return is_answer and bool(calls_in(turn, conventions.action))


def _walk(history: Sequence[Message], conventions: Conventions) -> Iterator[Action | Said]:
    """It is no method, since a `Facts` that held itself would wait for the garbage collector."""
    following: list[Message] = []
    for message in reversed(history):
        if message.role != "assistant":
            following.append(message)
            continue
        calls = calls_in(message, conventions.action)
        if following and _answers_text(message, following[-1], conventions):
            following[-1] = following[-1].derive(as_result)
        results = [each for each in reversed(following) if _is_result(each)]
        yield from (each.derive(_said) for each in following if not _is_result(each))
        for call, result in reversed(list(zip(calls, _paired(calls, results), strict=True))):
            yield Action(call, message, conventions, result)
        following = []
    yield from (each.derive(_said) for each in following)


def took_place(action: Action) -> bool:
    """Whether an action may have changed something. A shell command may, even if it then fails."""
    if action.effect in ("read", "test") or not (result := action.result):
        return action.effect not in ("read", "test")
    return result.ran and (result.outcome != "failed" or bool(action.commands))


def changed_code(action: Action) -> str | None:
    """Return a source file that an action changed, beyond comments and outside scratch files."""
    if not took_place(action):
        return None
    if action.outcome == "failed" and action.result and not action.result.tests:
        return None
    paths = [path for each in action.commands if each.effect == "write" for path in each.writes]
    if action.kind == "edit" and not _changes_only_comments(action.call):
        paths = list(action.writes)
    code = (path for path in paths if _CODE_FILE.search(path) and not SCRATCH.match(path))
    return next(code, None)


def test_command(action: Action) -> str:
    """Return the part of a command that runs tests, without pipes and `cd`."""
    runs = (
        " ".join((each.program, *each.arguments)) for each in action.commands if each.runs_tests
    )
    return "; ".join(runs) or str(action)


def as_result(message: Message) -> Message:
    """Return the user turn after a text action as what it is: that action's result."""
    return Message.of("tool", message.text)


def _changes_only_comments(call: ToolCall) -> bool:
    values = call.values or {}
    old, new = (values.get(f"{age}_string", values.get(f"{age}_str")) for age in ("old", "new"))
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    before, after = (_COMMENT.sub("", text).splitlines() for text in (old, new))
    return [n.rstrip() for n in before if n.strip()] == [n.rstrip() for n in after if n.strip()]


def _is_result(message: Message) -> bool:
    return message.role in _RESULT_ROLES


def _said(message: Message) -> Said:
    """A result that follows no call shows that earlier turns are missing."""
    return Said("compaction" if _is_result(message) else speaker_of(message), message.text)


def _paired(calls: Sequence[ToolCall], results: list[Message]) -> Sequence[Message | None]:
    """Pair by id where the ids tell the results apart, and else by position."""
    if len(calls) == len(results) == 1:
        return results
    by_id = {str(result.chat.get("tool_call_id")): result for result in results}
    if len(by_id) == len(results) and by_id.keys() <= {call.id for call in calls}:
        return [by_id.get(call.id) for call in calls]
    return results if len(results) == len(calls) else [None] * len(calls)
