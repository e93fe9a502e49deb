"""Running the actor's calls. Whatever goes wrong with a call, the actor gets a result."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple

from langgraph.errors import GraphBubbleUp

from editact.config.settings import Settings
from editact.core import concurrency
from editact.core.clipping import clip
from editact.core.errors import InputError, SandboxError, ServiceError, describe
from editact.core.jsonio import Json
from editact.core.messages import ToolCall, ToolSpec
from editact.core.protocols import Tool
from editact.core.schemas import REJECTED, runnable
from editact.editing.policy import matches, plain_arguments
from editact.tools.adapters import as_tool
from editact.tools.editor import FileEditor
from editact.tools.finish import Finish
from editact.tools.shell import ExecuteBash
from editact.world.predictor import Prediction

# Room for what a tool adds to output that the sandbox has already cut to size.
NOTES_BYTES = 400

StandIn = Callable[[ToolCall], Awaitable[Prediction]]


class Outcome(NamedTuple):
    """What a call gave, and whether that is the run's answer."""

    text: str
    ends_run: bool = False
    notes: Json = {}


class Declared(NamedTuple):
    """A tool that exists only in a simulation."""

    spec: ToolSpec

    def run(self, arguments: Json) -> str:
        """The simulator answers in its place."""
        raise NotImplementedError


class Toolbox:
    """The tools on offer, by name."""

    def __init__(self, tools: Iterable[Any], settings: Settings) -> None:
        self._settings = settings
        self._tools: dict[str, Tool] = {}
        for tool in map(as_tool, tools):
            if self._tools.setdefault(tool.spec.name, tool) is not tool:
                raise InputError(f"two tools are named {tool.spec.name!r}")

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        """What the actor is told of the tools."""
        return tuple(tool.spec for tool in self._tools.values())

    def add(self, specs: Iterable[ToolSpec]) -> None:
        """Offer simulated tools, and a way to finish."""
        self._tools |= {spec.name: Declared(spec) for spec in specs}
        self._tools.setdefault(Finish.spec.name, Finish())

    def keep(self, specs: Iterable[ToolSpec]) -> None:
        """Take all other tools off the offer."""
        self._tools = {spec.name: self._tools[spec.name] for spec in specs}

    def ends_run(self, call: ToolCall) -> bool:
        """Whether a call's result is the run's answer."""
        return call.name == Finish.spec.name or matches(call.name, self._settings.finish_tools)

    async def run(self, call: ToolCall, share_tokens: int, stand_in: StandIn | None) -> Outcome:
        """Run a call, whose result gets a share of the context. A `stand_in` answers for the tool.

        Only the loss of the sandbox or of a service, or LangGraph's `interrupt`, raises.
        """
        call, problem = runnable(call, self.specs)
        if problem:
            return Outcome(REJECTED.format(problem))
        tool = self._tools[call.name]
        try:
            if stand_in and self.ends_run(call):
                text, notes = plain_arguments(call) if call.values else "", Json()
            elif stand_in:
                text, notes = await stand_in(call)
            else:
                text, notes = str(await concurrency.call(tool.run, call.values)), {}
        except (SandboxError, ServiceError, GraphBubbleUp):
            raise
        except Exception as error:
            plain = isinstance(error, OSError | ValueError)
            return Outcome(f"Error: {error if plain else describe(error)!s:.2000}")
        if self.ends_run(call):
            return Outcome(text, True, notes)
        # The results of the latest turns never fold, so they must fit the context together.
        most = min(
            self._settings.sandbox.max_output_bytes + NOTES_BYTES, max(share_tokens // 2, 100)
        )
        return Outcome(clip(text, most), False, notes)


def for_a_small_model(specs: Sequence[ToolSpec]) -> list[ToolSpec]:
    """Leave out our file editor, since a small model does better with the shell."""
    return [spec for spec in specs if spec != FileEditor.spec or ExecuteBash.spec not in specs]
