"""Every setting, with its default. The manual shows the docstring under each."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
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

from editact.config.section import (
    BaseUrl,
    Fraction,
    ToolPatterns,
    Url,
    UserPath,
    Variable,
    dumped_if_changed,
)
from editact.config.section import Section as Section
from editact.core.jsonio import Json

VariantName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$")]

Domain = Literal["general", "terminal", "swe", "search"]
Role = Literal["actor", "judge", "reviser", "selector", "reader", "grader", "simulator"]
WorldDomain = Literal["mcp", "search", "terminal", "swe", "android", "web", "os"]


class Price(Section):
    """What a model's tokens cost."""

    input: NonNegativeFloat
    """The price of a million prompt tokens, in US dollars."""
    output: NonNegativeFloat
    """The price of a million completion tokens, in US dollars."""
    cached_input: NonNegativeFloat | None = None
    """The price of a million prompt tokens that the server had cached. If unset, they cost as much
    as `input`."""


class Endpoint(Section):
    """A model, its server, and the options of requests to it."""

    model: str | None = None
    """The model's name on the server. With no `base_url`, `hf:ID` or a folder runs in this process,
    and `module:Class` loads your own class."""
    base_url: BaseUrl | None = None
    """The server's address, usually ending in `/v1`. If no role gives one, it is `OPENAI_BASE_URL`,
    or else OpenAI's."""
    api: Literal["chat", "responses", "messages"] | None = dumped_if_changed(None)
    """The server's API: OpenAI's `chat` completions or `responses`, or Anthropic's `messages`. If
    unset, it follows the address and the model, and a review follows the agent's own request."""
    api_key_env: Variable | None = None
    """The name of the environment variable that holds the API key."""
    api_key: SecretStr | None = Field(None, exclude=True)
    """The API key itself. It is never recorded."""
    temperature: NonNegativeFloat | None = None
    """The sampling temperature. If unset, the server chooses."""
    max_tokens: PositiveInt | None = None
    """The most tokens in one reply. If unset, the server chooses."""
    context_tokens: PositiveInt | None = None
    """The context size that [long histories](../explanation/how-it-works.md#long-histories) are
    shortened to fit. If unset, it is the size that the server reports, or else 128,000. Over the
    agent's own connection, the server is not asked."""
    timeout_sec: PositiveFloat | None = None
    """The deadline for one call with all its retries. If unset, it is 600 for the actor, 120 for
    the judge, 300 for other roles and 1,200 for a model in this process."""
    retries: NonNegativeInt = 3
    """How often a call is repeated after a connection error, a broken stream, or status 408, 409,
    429 or 5xx."""
    stream: bool = False
    """Ask for replies as streams. Turn this on for a gateway that closes silent connections."""
    actions: Literal["native", "text"] | None = None
    """How tool calls are written: `native`, or as `text` for a model whose chat template has no
    tools. If unset, it is `native` on a server and `text` in this process."""
    reasoning_field: Literal["auto", "reasoning_content", "reasoning", "content"] = "auto"
    """The message field in which earlier reasoning is sent back to the model. `auto` finds one that
    the server accepts."""
    empty_content: Literal["auto", "none", "blank", "filled"] = "auto"
    """What is sent as the content of a turn that has only tool calls: null (`none`), an empty
    string (`blank`) or a placeholder (`filled`). `auto` finds one that the server accepts."""
    extra_body: Json = {}
    """More fields for the body of every request, such as `top_p`."""
    price: Price | None = None
    """What the model's tokens cost. If unset, a hosted model has its list price, and no cost is
    counted for any other."""
    options: Json = {}
    """Keyword arguments for your own class."""


class JudgeSettings(Endpoint):
    """The kind of judge, its options, and its model."""

    kind: str = "auto"
    """The [kind of judge](../explanation/judges.md): `llm`, `fast`, `checks`, `rules`, `learned`,
    `cascade`, or your own `module:Class`. `auto` is `llm`, or `fast` with the `compact` profile.
    With no `judge` setting at all, the embedded model uses the `careful` preset."""
    threshold: Fraction = 0.5
    """The probability of `noisy` from which the `fast` judge gives that label."""
    path: UserPath | None = None
    """The folder or file of the `learned` judge."""
    stages: tuple[str, ...] = ()
    """The judges that a `cascade` asks in turn, the cheapest first. If empty, they are `rules`,
    then `learned` if there is a `path`, then `auto`."""
    confidence: Fraction = 0.9
    """The probability from which an early stage of a `cascade` settles a step."""
    only_at: tuple[Literal["finish", "write", "after_failure"], ...] = dumped_if_changed(())
    """Ask a model judge only at these kinds of step: one that ends the run (`finish`), one that
    changes something (`write`), or the one `after_failure`. If empty, it is asked at every step."""


class CheckSettings(Section):
    """Changes to the checks that run by default."""

    enable: tuple[str | Callable[..., Any], ...] = ()
    """More checks to run. Each is the name of a [built-in
    check](../explanation/checks.md#the-checks), a `module:function`, or a function."""
    disable: tuple[str, ...] = ()
    """The names of checks not to run. This wins over `enable`."""

    @field_serializer("enable", when_used="json")
    def _dump_names(self, checks: tuple[Any, ...]) -> list[str]:
        return [
            each if isinstance(each, str) else getattr(each, "__qualname__", type(each).__name__)
            for each in checks
        ]


class ReviserSettings(Endpoint):
    """The kind of reviser, its options, and its model."""

    kind: str = "llm"
    """The kind of reviser: `llm`, or your own `module:Class`."""
    attempts: Annotated[int, Field(ge=1, le=16)] = 1
    """How many tries the reviser gets to write a valid revision."""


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


class Budget(Section):
    """Limits that end a run cleanly."""

    steps: PositiveInt = 100
    """The most turns in a run."""
    seconds: PositiveFloat | None = None
    """The most time for a run, judging included. It interrupts a model call or a command."""
    task_seconds: PositiveFloat | None = None
    """In a suite, a time limit that replaces each task's own."""
    tokens: PositiveInt | None = None
    """The most prompt and completion tokens of all roles together. It is checked after each
    step."""
    cost_usd: PositiveFloat | None = None
    """The most US dollars for all roles together, checked after each step. Each model on a
    server needs a known price."""


class ReviewBudget(Section):
    """The most that the judge and reviser may use in a day, which starts at midnight UTC."""

    tokens: PositiveInt | None = None
    """The most prompt and completion tokens."""
    cost_usd: PositiveFloat | None = None
    """The most US dollars. Each model needs a known price."""


class SandboxSettings(Section):
    """Where commands run, and their limits."""

    kind: str = "auto"
    """Where commands run: `docker`, `bubblewrap`, `local` (not isolated) or your own
    `module:Class`. `auto` is Docker if its engine answers, and otherwise bubblewrap."""
    image: str | None = None
    """The Docker image, which is pulled if it is missing. If unset, EditAct builds and uses its
    own."""
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    """The absolute path of the working folder in a Docker container. If unset, it is the
    image's."""
    user: str | None = None
    """The user that runs commands in a Docker container. If unset, it is the image's."""
    network: bool = False
    """Let commands use the network."""
    memory_mb: Annotated[int, Field(ge=16)] = 4096
    """The most memory that commands may use, in MiB."""
    cpus: PositiveFloat = 2
    """How many CPUs commands may use."""
    processes: Annotated[int, Field(ge=16)] = 1024
    """The most processes at a time."""
    timeout_sec: PositiveFloat = 120
    """The time limit of a command that gives none itself."""
    max_output_bytes: Annotated[int, Field(ge=256)] = 30_000
    """The most output of one tool call. Longer output loses its middle."""
    options: Json = {}
    """Keyword arguments for your own class."""


class Service(Section):
    """A web service. A string such as `serpapi` is short for `{kind: serpapi}`."""

    kind: str
    """The name of the service."""
    base_url: Url | None = None
    """The service's address. If unset, it is the service's public one."""
    api_key_env: Variable | None = None
    """The name of the environment variable that holds the API key. The service's usual variable is
    only used for its usual address."""
    retries: NonNegativeInt = 5
    """How often a failed request is repeated."""

    @model_validator(mode="wrap")
    @classmethod
    def _expand_name(cls, value: Any, handler: Any) -> Any:
        return handler({"kind": value} if isinstance(value, str) else value)


class SearchEngine(Service):
    """A service that searches the web."""

    kind: Literal["serpapi", "searxng"]
    """The search engine: `serpapi`, whose key is in `SERPAPI_API_KEY`, or `searxng`, which needs a
    `base_url` and no key."""


class PageService(Service):
    """A service that fetches web pages."""

    kind: Literal["jina"]
    """The service: `jina`, which uses `JINA_API_KEY` if that is set. It also renders scripts and
    reads PDF files."""


class SearchSettings(Section):
    """Where the search tools look: a corpus, or the web."""

    corpus: UserPath | None = None
    """Local pages to search instead of the web: a folder of text files, a JSONL file, or one JSON
    object of texts by title."""
    engine: SearchEngine | None = None
    """The engine that searches the web. Give this or a `corpus`, not both."""
    pages: PageService | None = None
    """A service that fetches web pages. If unset, this machine fetches them."""
    results: Annotated[int, Field(ge=1, le=100)] = 5
    """How many results each search returns."""
    timeout_sec: PositiveFloat = 60
    """The time limit of each request."""
    cache: UserPath | None = None
    """A folder that keeps the first answer to each search and page, so that all strategies see the
    same web. In a batch it defaults to `web/` in the output folder."""

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.corpus and self.engine:
            raise ValueError("give a corpus or an engine, not both")
        return self


class McpServer(Section):
    """An MCP server: a program to start, or an address."""

    command: list[str] = []
    """The command that starts a server which speaks over stdio. It runs on this machine, outside
    the sandbox."""
    variables: tuple[Variable, ...] = ()
    """The environment variables that the command gets, beside basic ones such as `PATH`. Their
    values are treated as secrets."""
    url: Url | None = None
    """The address of a server that speaks Streamable HTTP. Give this or a `command`."""
    api_key_env: Variable | None = None
    """The name of the environment variable that holds the bearer token for `url`."""
    tools: tuple[str, ...] = ()
    """The only tools of this server to offer. If empty, all are offered."""
    timeout_sec: PositiveFloat = 120
    """The time limit of each request."""

    @field_validator("command", mode="before")
    @classmethod
    def _split_command(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @model_validator(mode="after")
    def _check_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class Faults(Section):
    """Which simulated tool calls fail."""

    rate: Fraction = 0
    """The share of simulated tool calls that fail."""
    calls: tuple[PositiveInt, ...] = ()
    """The numbers of calls that always fail, counted from 1."""
    messages: list[Annotated[str, Field(pattern="\\S")]] = []
    """The error messages to draw from. If empty, the domain's own are used."""


class Simulation(Section):
    """A simulated environment: a model predicts each tool's result, and nothing runs."""

    domain: WorldDomain | None = None
    """The kind of environment to simulate. Setting it turns simulation on."""
    state: str = ""
    """Your description of the environment's initial state."""
    instruction: str = ""
    """More instructions for the simulator, such as how a tool should behave."""
    faults: Faults = Faults()
    """Which simulated tool calls fail."""
    withhold: bool = False
    """Make search results only hint at the answer, so that the agent must open a page."""
    fiction: NonNegativeInt | None = None
    """The seed of an invented world, whose table of facts is given to the simulator."""
    seed: int = 0
    """The seed from which faults are drawn, together with the task and the trial."""


class TrainSettings(Section):
    """Settings for training a model."""

    model: str = ""
    """The model to train: a name on Hugging Face, or a folder."""
    lora_rank: NonNegativeInt = 0
    """The rank of a LoRA adapter. 0 trains all weights."""
    epochs: PositiveFloat = 1
    """How many passes to make over the data."""
    max_steps: PositiveInt | None = None
    """The number of optimizer steps. It overrides `epochs`."""
    learning_rate: PositiveFloat | None = None
    """The learning rate. If unset, it is 2e-5 for SFT, 5e-6 for DPO and 1e-6 for GRPO, and ten
    times that with LoRA."""
    batch_size: PositiveInt = 4
    """The sequences (SFT), pairs (DPO) or groups (GRPO) in one optimizer step, on each device."""
    max_length: PositiveInt | None = None
    """The most tokens in a sequence. If unset, it is the model's context size."""
    save_steps: PositiveInt = 50
    """The number of steps between checkpoints."""
    loss: Literal["turns", "all"] = "turns"
    """Which tokens SFT trains on: the assistant `turns` whose `weight` is 1, or `all`."""
    actions: Literal["native", "text"] | None = None
    """Whether tool calls are written in the chat template's `native` form or as `text`. If unset,
    it is `native` where the template has tools."""
    group_size: Annotated[int, Field(ge=2)] = 8
    """How many samples GRPO compares for each prompt."""
    max_new_tokens: PositiveInt = 512
    """The most tokens that GRPO generates for one turn."""
    options: Json = {}
    """More keyword arguments for TRL's `SFTConfig`, `DPOConfig` or `GRPOConfig`."""


class Settings(Section):
    """All of EditAct's settings, as an immutable pydantic model.

    Each field is a key of the config file and a keyword of `Editor`.
    `load_settings` builds this from files, presets and keywords.
    """

    actor: Endpoint = Endpoint()
    """The agent's own model. If only `world_model` is set, that model acts too. With neither, the
    embedded model is used."""
    world_model: Endpoint = Endpoint()
    """The model behind the judge, reviser, selector, grader and simulator. It defaults to the
    actor."""
    judge: JudgeSettings = JudgeSettings()
    """The judge, which labels each proposed turn. Its model defaults to the world model."""
    reviser: ReviserSettings = ReviserSettings()
    """The reviser, which rewrites a noisy turn. Its model defaults to the world model."""
    selector: Endpoint = Endpoint()
    """The model that picks the best candidate in the Best@N and lookahead strategies. It defaults
    to the world model."""
    reader: Endpoint = Endpoint()
    """The model that answers a question from a web page for the search tools. It defaults to the
    actor."""
    grader: Endpoint = Endpoint()
    """The model that grades answers to questions. It defaults to the world model."""
    simulator: Endpoint = Endpoint()
    """The model that predicts tool results in a simulation. It defaults to the world model."""

    mode: Literal["edit", "observe"] = "edit"
    """`edit` replaces noisy turns. `observe` labels and logs them, and changes nothing."""
    checks: CheckSettings = dumped_if_changed(CheckSettings())
    """Changes to the checks that run by default."""
    max_rewrites: NonNegativeInt | None = None
    """The most rewrites in one conversation, with no limit if unset. Past it, a noisy turn is only
    labelled."""
    max_rewrites_in_a_row: NonNegativeInt | None = None
    """The most rewrites with none of the agent's own turns between them, with no limit if unset.
    Past it, a noisy turn is only labelled."""
    exempt_tools: ToolPatterns = dumped_if_changed(())
    """Tools whose calls are never judged or replaced. Like all tool lists, it takes shell-style
    patterns in any letter case."""
    profile: Literal["auto", "shared", "aewm", "compact"] = "auto"
    """The layout of the judge's and reviser's prompts: `shared` suits most models, `aewm` the AEWM
    checkpoint and `compact` small models. `auto` chooses by the world model."""
    domain: Domain | None = None
    """The kind of task, which some prompts depend on. If unset, it is guessed from the tools."""
    prompts: UserPath | None = None
    """A folder of prompt files that replace the built-in ones of the same names."""
    judge_replies: bool = False
    """Also judge turns that call no tool, so that a premature answer can be replaced."""
    revise_to_reply: bool = False
    """Let a revision be a reply with no tool call, such as a question or a refusal."""
    revise_to_finish: bool = False
    """Let a revision call one of the `finish_tools`."""
    finish_tools: ToolPatterns = ("finish", "final_answer", "final_result", "submit")
    """Tools that end a run."""
    protected_tools: ToolPatterns = ()
    """Tools that a revision may never call anew or with other arguments."""
    read_only_tools: ToolPatterns = ()
    """Tools that change nothing. They are exceptions to `protected_tools`."""
    shell_tools: ToolPatterns = dumped_if_changed(())
    """Tools that give the agent a shell, beside `bash` and `execute_bash`. Some checks apply only
    to an agent that has one."""
    skip_side_requests: bool = dumped_if_changed(False)
    """Do not judge the reply to a request that offers no tool and shows no text action, such as a
    coding agent's request for a title or a commit message."""
    reasoning_in: Literal["auto", "field", "content"] = "auto"
    """Where a revision's reasoning goes: in the message's reasoning `field`, or in its `content`.
    `auto` uses the field if the history shows that the agent sends it back."""
    call_ids: Literal["auto", "openai", "mistral", "kimi"] = "auto"
    """The format of the ids of new tool calls. `auto` follows the actor's ids."""
    on_error: Literal["fallback", "raise"] = "fallback"
    """What happens if the judge or reviser fails. `fallback` lets the original turn go ahead and
    logs why; `raise` raises `ReviewError`."""
    breaker: Breaker = Breaker()
    """When to stop calling a judge or reviser that keeps failing."""
    text_actions: TextActions = TextActions()
    """How to find the actions of an agent that writes them as text."""
    provider_state: Literal["edit", "label"] = "edit"
    """What to do with a noisy turn that the provider has signed or stored: `edit` it, or only
    `label` it."""
    observe_revisions: bool = False
    """In `observe` mode, also write and log the revision of each noisy turn."""
    warm_cache: bool = False
    """Send each history to the judge's server while the actor is still writing. For one more
    request a step, this saves time where the judge has hardware of its own."""
    log: UserPath | None = None
    """A folder for the decision log of an `Editor`, a wrapped client, the middleware or the
    proxy."""

    rollout: Fraction | None = dumped_if_changed(None)
    """The share of conversations that are edited. The rest are the control: labelled, and never
    changed. If unset, all are edited and there is no control."""
    control_share: Fraction = dumped_if_changed(1.0)
    """The share of unedited conversations that are labelled, with `rollout` or `mode: observe`.
    The rest are logged with no judge."""
    variants: dict[VariantName, str | Json] = Field({}, exclude=True)
    """Named sets of settings, which split the conversations of a `rollout` evenly. Each is a
    preset, a file or a group of keys, applied on top of the other settings."""
    guard: bool = dumped_if_changed(False)
    """Turn a variant's editing off once its outcomes show harm. It needs `rollout` and `log`."""
    review_budget: ReviewBudget = dumped_if_changed(ReviewBudget())
    """A daily cap on what reviews use. Past it, replies pass unjudged. Processes that share a
    `log` share the cap."""

    strategy: str = "editact"
    """How EditAct's own loop chooses each turn: `editact`, `react`, `best3-step`, `lookahead` or
    another strategy."""
    run_ahead: bool = False
    """Run a turn while it is being judged, if all its calls are to `read_only_tools`. If the turn
    is rejected, its results are dropped."""
    gate_rate: Fraction = 0.3
    """The share of turns that the `random-gate` strategy rewrites."""
    system_prompt: str | None = None
    """The actor's instructions in EditAct's own loop. If unset, the built-in ones are used."""
    tools: tuple[str, ...] = ()
    """More tools for EditAct's own loop, each as `module:name` or `file.py:name`."""
    search: SearchSettings = SearchSettings()
    """Where the search tools look. With a corpus or an engine, every run gets those tools."""
    mcp: dict[str, McpServer] = {}
    """MCP servers whose tools the agent gets, each under a name that you choose."""
    grading: Literal["auto", "match", "f1", "model"] = "auto"
    """How an answer to a question is scored: by exact `match`, by `f1` of its words, or by the
    grader `model`. `auto` follows the suite."""
    budget: Budget = Budget()
    """Limits that end a run cleanly."""
    sandbox: SandboxSettings = SandboxSettings()
    """Where commands run, and their limits."""
    simulation: Simulation = Simulation()
    """A simulated environment, in which a model predicts each tool's result."""
    train: TrainSettings = TrainSettings()
    """Settings for `editact train`."""

    @property
    def assigns_arms(self) -> bool:
        """Whether conversations are split into arms."""
        return self.rollout is not None or (self.mode == "observe" and self.control_share < 1)

    @model_validator(mode="after")
    def _check_rollout(self) -> Self:
        if self.variants and self.rollout is None:
            raise ValueError("variants need rollout, the share of conversations to edit")
        if self.guard and self.rollout is None:
            raise ValueError("guard needs rollout, since it compares the edited with the control")
        return self
