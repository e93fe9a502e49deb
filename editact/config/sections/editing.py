"""The settings of the judge, the reviser and their limits."""

import functools
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_serializer,
    field_validator,
    model_validator,
)

from editact.config.sections.base import Fraction, Section, UserPath, as_patterns
from editact.config.sections.models import Endpoint

Domain = Literal["general", "terminal", "swe", "search"]


class JudgeSettings(Endpoint):
    """The kind of judge, its options, and its model."""

    kind: str = "auto"
    """The [kind of judge](../explanation/judges.md): `llm`, `fast`, `checks`, `rules`, `learned`,
    `cascade`, or your own `module:Class`. `auto` is `llm`, or `fast` with the `compact` and
    `minimal` profiles. With no `judge` setting at all, the embedded model uses the `small-model`
    preset."""
    timeout_sec: PositiveFloat | None = None
    """The longest that a review may take, with the reviser and all retries. If unset, the judge
    has its model's time limit, and all of the reviser's tries together have theirs."""
    threshold: Fraction = 0.5
    """The probability of `noisy` from which the `fast` judge gives that label."""
    path: UserPath | None = None
    """The folder or file of the `learned` judge."""
    stages: tuple[str, ...] = ()
    """The judges that a `cascade` asks in turn, the cheapest first. If empty, they are `rules`,
    then `learned` if there is a `path`, then `auto`."""
    confidence: Fraction = 0.9
    """The probability from which an early stage of a `cascade` settles a step."""
    only_at: tuple[Literal["finish", "write", "after_failure"], ...] = ()
    """Ask a model judge only at these kinds of step: one that ends the run (`finish`), one that
    changes something or calls a tool of unknown effect (`write`), or the one `after_failure`. If
    empty, it is asked at every step."""
    must_quote: bool = False
    """Count a model's `noisy` only if it quotes words that stand in a system message, a user's
    message or a tool's result. Otherwise the judge has abstained."""


class CheckSettings(Section):
    """Changes to the checks that run by default."""

    enable: tuple[str | Callable[..., Any], ...] = ()
    """More checks to run. Each is the name of a [built-in
    check](../explanation/checks.md#the-checks), a `module:function`, or a function. They are added
    to those of the presets and files that this one extends."""
    disable: tuple[str, ...] = ()
    """The names of checks not to run. This wins over `enable`."""

    @field_serializer("enable", when_used="json")
    def _dump_names(self, checks: tuple[Any, ...]) -> list[str]:
        return [
            each if isinstance(each, str) else getattr(each, "__qualname__", type(each).__name__)
            for each in checks
        ]


Texts = Annotated[
    list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


@functools.lru_cache(1024)
def condition(text: str) -> Any:
    """Compile a CEL expression."""
    import cel  # Only a rule with a condition pays for this import.

    return cel.compile(text)


@dataclass(frozen=True)
class Anchor:
    """Where the paths of a rule in a project's `editact.yaml` start.

    Attributes:
        project: The folder of that file.
        started_in: The agent's working directory, for a program that does not state it.
    """

    project: str
    started_in: str | None = None


class Rule(Section):
    """Something that the agent may never do, or must do first. Each value is a text or a list."""

    never_write: Texts = []
    """Paths that may not be written, moved or deleted: gitignore patterns, from the folder of
    `editact.yaml`, or in any other config from the working directory."""
    never_run: Texts = []
    """Commands that may not run: a program, then words that its arguments include."""
    never_call: Texts = []
    """Tools that may not be called, by name or pattern."""
    when: Annotated[str, Field(max_length=2000)] = ""
    """A CEL condition that narrows `never_call`, over the call's arguments; or `never_write`, over
    `path` and `existed`."""
    before: Texts = []
    """A command, a tool or `finish`, which must wait for `must_pass`."""
    must_pass: Texts = []
    """A command or a tool that must have succeeded since the last write."""
    because: str = ""
    """The reason, which the reviser and the user are shown."""
    anchor: InstanceOf[Anchor] | None = Field(None, exclude=True, repr=False)
    """Set as the file is read. It is no setting: a file cannot give it, and none records it."""

    @field_validator("never_write")
    @classmethod
    def _check_paths(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            if re.match(r"[#~]|\.\./", pattern) or re.search(r"\\\w|, |\{.*,.*\}", pattern):
                advice = (
                    "list each path by itself, from the working directory, with `/` as separator"
                )
                raise ValueError(f"{pattern!r:.60} can match no path; {advice}")
        if patterns and all(each.startswith("!") for each in patterns):
            raise ValueError("it holds only exceptions, and so forbids nothing")
        return [each.removeprefix(".") if each.startswith("./") else each for each in patterns]

    @field_validator("never_run", "before", "must_pass")
    @classmethod
    def _check_commands(cls, commands: list[str]) -> list[str]:
        # A no-break space, as copied from a web page, would join two words so that they never fit.
        commands = [re.sub(r"\s", " ", command) for command in commands]
        for command in commands:
            if any(re.fullmatch(r"[|&;]+|.*[,;]", word) for word in shlex.split(command)):
                raise ValueError(f"{command!r:.60} is not one command; list each by itself")
        return commands

    @field_validator("never_call")
    @classmethod
    def _check_tools(cls, patterns: list[str]) -> list[str]:
        return list(as_patterns(tuple(patterns)))

    @field_validator("when")
    @classmethod
    def _check_condition(cls, text: str) -> str:
        try:
            return text and condition(text) and text
        except ValueError as error:
            cause = str(error).partition("Syntax error: ")[2].partition("\n")[0][:80]
            raise ValueError(f"not valid CEL, as in `a > 1 && b == 'c'`: {cause}") from None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(map(bool, (self.never_write, self.never_run, self.never_call, self.before))) != 1:
            raise ValueError("needs exactly one of never_write, never_run, never_call and before")
        if bool(self.before) != bool(self.must_pass):
            raise ValueError("before and must_pass go together")
        if self.when and not (self.never_call or self.never_write):
            raise ValueError("when goes only with never_call or never_write")
        on_paths = self.when and self.never_write
        if on_paths and set(condition(self.when).variables()) - {"path", "existed"}:
            raise ValueError("with never_write, when knows only path and existed")
        return self


class ReviserSettings(Endpoint):
    """The kind of reviser, its options, and its model."""

    kind: str = "llm"
    """The kind of reviser: `llm`, or your own `module:Class`."""
    attempts: Annotated[int, Field(ge=1, le=16)] = 1
    """How many tries the reviser gets to write a valid revision."""
    try_first: bool = False
    """In EditAct's own loop and sandbox, run a revision that only reads before committing it. If it
    fails, it never enters the history, and the reviser gets its next try."""


class Breaker(Section):
    """When to stop calling a judge or reviser that keeps failing."""

    failures: PositiveInt = 3
    """After this many failures in a row, the judge or reviser is not called for a while."""
    pause_sec: NonNegativeFloat = 30
    """How long it is then not called."""


class TextActions(Section):
    """How to find the actions of an agent that writes them as text."""

    action: re.Pattern[str] | None = None
    """A regular expression that finds an action in a message's text. Its group, if it has one, is
    the action itself."""
    finish: re.Pattern[str] | None = None
    """A regular expression that marks an action as ending the run. It is also searched for in the
    arguments of native tool calls."""
    protected: re.Pattern[str] | None = None
    """A regular expression that marks an action as one that a revision may never add or change. It
    is also searched for in the arguments of native tool calls."""
    exactly_one: bool = False
    """Set this if the agent refuses a message with no action or with several."""


class ReviewBudget(Section):
    """The most that the judge and reviser may use in a day, which starts at midnight UTC."""

    tokens: PositiveInt | None = None
    """The most prompt and completion tokens."""
    cost_usd: PositiveFloat | None = None
    """The most US dollars. Each model needs a known price. In `replay`, `annotate` and
    `bench judge`, it is the default of `--budget-usd`."""
