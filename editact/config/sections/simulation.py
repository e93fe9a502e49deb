"""The settings of a simulated environment."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
)

from editact.config.sections.base import (
    Fraction,
    Section,
)

WorldDomain = Literal["mcp", "search", "terminal", "swe", "android", "web", "os"]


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
