"""Every setting, with its default. `docs/configuration.md` explains each."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_serializer,
    field_validator,
    model_validator,
)

from editact.core.jsonio import Json
from editact.io.files import expanded

Domain = Literal["general", "terminal", "swe", "search"]
Role = Literal["actor", "judge", "reviser", "selector", "reader", "grader", "simulator"]
WorldDomain = Literal["mcp", "search", "terminal", "swe", "android", "web", "os"]
UserPath = Annotated[Path, AfterValidator(expanded)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


def _dumped_if_changed(default: Any) -> Any:
    """Keep a setting out of dumps at its default, so that folders made before it still resume."""
    return Field(default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    """A group of settings. An unknown key is an error, and an empty one is unset."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_people_write(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        tidy = {key: value for key, value in values.items() if value is not None}
        for key, value in tidy.items():
            if isinstance(value, str | int) and (field := cls.model_fields.get(key)):
                choices = (field.annotation, *get_args(field.annotation))
                if any(get_origin(choice) is Literal for choice in choices):
                    tidy[key] = str(value).strip().lower()
                elif get_origin(field.annotation) is tuple:
                    tidy[key] = tuple(str(value).replace(",", " ").split())
        return tidy


class Price(Section):
    """US dollars for a million tokens. Cached input costs as much as input unless given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None


def _plain_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL such as http://localhost:8000/v1")
    if parts.username or parts.query:
        raise ValueError("must hold no key or query; name the key's variable in api_key_env")
    return parts.geturl()


def _without_route(url: str) -> str:
    return url.rstrip("/").removesuffix("/chat/completions")


Url = Annotated[str, AfterValidator(_plain_url)]


class Endpoint(Section):
    """A model, and how to speak to it."""

    model: str | None = None
    base_url: Annotated[Url, AfterValidator(_without_route)] | None = None
    api_key_env: Variable | None = None
    api_key: SecretStr | None = Field(None, exclude=True)
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    context_tokens: PositiveInt | None = None
    timeout_sec: PositiveFloat | None = None
    retries: NonNegativeInt = 3
    stream: bool = False
    actions: Literal["native", "text"] | None = None
    reasoning_field: Literal["auto", "reasoning_content", "reasoning", "content"] = "auto"
    empty_content: Literal["auto", "none", "blank", "filled"] = "auto"
    extra_body: Json = {}
    price: Price | None = None
    options: Json = {}


class JudgeSettings(Endpoint):
    """The judge, and the model behind it."""

    kind: str = "auto"
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    path: UserPath | None = None
    stages: tuple[str, ...] = ()
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.9
    only_at: tuple[Literal["finish", "write", "after_failure"], ...] = _dumped_if_changed(())


class CheckSettings(Section):
    """Changes to the checks that run by default.

    `enable` takes names, `module:function` and functions. `disable` takes names, and wins.
    """

    enable: tuple[str | Callable[..., Any], ...] = ()
    disable: tuple[str, ...] = ()

    @field_serializer("enable", when_used="json")
    def _by_name(self, checks: tuple[Any, ...]) -> list[str]:
        return [
            each if isinstance(each, str) else getattr(each, "__qualname__", type(each).__name__)
            for each in checks
        ]


class ReviserSettings(Endpoint):
    """The reviser, and the model behind it."""

    kind: str = "llm"
    attempts: Annotated[int, Field(ge=1, le=16)] = 1


class Breaker(Section):
    """When to stop calling a judge or reviser that keeps failing."""

    failures: PositiveInt = 3
    pause_sec: NonNegativeFloat = 30


class TextActions(Section):
    """Regular expressions for an agent that writes its actions as text.

    The group in `action`, if it has one, is the action itself. The other two are searched for
    in that, and in the arguments of native calls. `exactly_one` says that the agent refuses a
    message with any other number of actions.
    """

    action: re.Pattern[str] | None = None
    finish: re.Pattern[str] | None = None
    protected: re.Pattern[str] | None = None
    exactly_one: bool = False


class Budget(Section):
    """Limits that end a run cleanly."""

    steps: PositiveInt = 100
    seconds: PositiveFloat | None = None
    task_seconds: PositiveFloat | None = None
    tokens: PositiveInt | None = None
    cost_usd: PositiveFloat | None = None


class SandboxSettings(Section):
    """Where commands run, and their limits."""

    kind: str = "auto"
    image: str | None = None
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    user: str | None = None
    network: bool = False
    memory_mb: Annotated[int, Field(ge=16)] = 4096
    cpus: PositiveFloat = 2
    processes: Annotated[int, Field(ge=16)] = 1024
    timeout_sec: PositiveFloat = 120
    max_output_bytes: Annotated[int, Field(ge=256)] = 30_000
    options: Json = {}


class Service(Section):
    """A web service. Its name alone may stand for the whole group."""

    kind: str
    base_url: Url | None = None
    api_key_env: Variable | None = None
    retries: NonNegativeInt = 5

    @model_validator(mode="wrap")
    @classmethod
    def _by_name(cls, value: Any, handler: Any) -> Any:
        return handler({"kind": value} if isinstance(value, str) else value)


class SearchEngine(Service):
    """What searches the web."""

    kind: Literal["serpapi", "searxng"]


class PageService(Service):
    """What fetches pages, in place of this machine."""

    kind: Literal["jina"]


class SearchSettings(Section):
    """Where the search tools look: a corpus, or the web."""

    corpus: UserPath | None = None
    engine: SearchEngine | None = None
    pages: PageService | None = None
    results: Annotated[int, Field(ge=1, le=100)] = 5
    timeout_sec: PositiveFloat = 60
    cache: UserPath | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.corpus and self.engine:
            raise ValueError("give a corpus or an engine, not both")
        return self


class McpServer(Section):
    """A program to start, or an address. `tools` names the only ones to offer."""

    command: list[str] = []
    variables: tuple[Variable, ...] = ()
    url: Url | None = None
    api_key_env: Variable | None = None
    tools: tuple[str, ...] = ()
    timeout_sec: PositiveFloat = 120

    @field_validator("command", mode="before")
    @classmethod
    def _in_words(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class Faults(Section):
    """Which simulated calls fail: a share of them, and those with these numbers."""

    rate: Annotated[float, Field(ge=0, le=1)] = 0
    calls: tuple[PositiveInt, ...] = ()
    messages: list[Annotated[str, Field(pattern=r"\S")]] = []


class Simulation(Section):
    """With a `domain`, a model predicts each tool's result, and nothing runs."""

    domain: WorldDomain | None = None
    state: str = ""
    instruction: str = ""
    faults: Faults = Faults()
    withhold: bool = False
    fiction: NonNegativeInt | None = None
    seed: int = 0


class TrainSettings(Section):
    """Training. `options` are more keywords for TRL's `SFTConfig` or `GRPOConfig`."""

    model: str = ""
    lora_rank: NonNegativeInt = 0
    epochs: PositiveFloat = 1
    max_steps: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    batch_size: PositiveInt = 4
    max_length: PositiveInt | None = None
    save_steps: PositiveInt = 50
    loss: Literal["turns", "all"] = "turns"
    actions: Literal["native", "text"] | None = None
    group_size: Annotated[int, Field(ge=2)] = 8
    max_new_tokens: PositiveInt = 512
    options: Json = {}


class Settings(Section):
    """All settings. Make them with `load_settings`."""

    actor: Endpoint = Endpoint()
    world_model: Endpoint = Endpoint()
    judge: JudgeSettings = JudgeSettings()
    reviser: ReviserSettings = ReviserSettings()
    selector: Endpoint = Endpoint()
    reader: Endpoint = Endpoint()
    grader: Endpoint = Endpoint()
    simulator: Endpoint = Endpoint()

    mode: Literal["edit", "observe"] = "edit"
    checks: CheckSettings = _dumped_if_changed(CheckSettings())
    max_rewrites: NonNegativeInt | None = None
    max_rewrites_in_a_row: NonNegativeInt | None = None
    exempt_tools: tuple[str, ...] = _dumped_if_changed(())
    profile: Literal["auto", "shared", "aewm", "compact"] = "auto"
    domain: Domain | None = None
    prompts: UserPath | None = None
    judge_replies: bool = False
    revise_to_reply: bool = False
    revise_to_finish: bool = False
    finish_tools: tuple[str, ...] = ("finish", "final_answer", "final_result", "submit")
    protected_tools: tuple[str, ...] = ()
    read_only_tools: tuple[str, ...] = ()
    reasoning_in: Literal["auto", "field", "content"] = "auto"
    call_ids: Literal["auto", "openai", "mistral", "kimi"] = "auto"
    on_error: Literal["fallback", "raise"] = "fallback"
    breaker: Breaker = Breaker()
    text_actions: TextActions = TextActions()
    provider_state: Literal["edit", "label"] = "edit"
    observe_revisions: bool = False
    warm_cache: bool = False
    log: UserPath | None = None

    strategy: str = "editact"
    run_ahead: bool = False
    gate_rate: Annotated[float, Field(ge=0, le=1)] = 0.3
    system_prompt: str | None = None
    tools: tuple[str, ...] = ()
    search: SearchSettings = SearchSettings()
    mcp: dict[str, McpServer] = {}
    grading: Literal["auto", "match", "f1", "model"] = "auto"
    budget: Budget = Budget()
    sandbox: SandboxSettings = SandboxSettings()
    simulation: Simulation = Simulation()
    train: TrainSettings = TrainSettings()
