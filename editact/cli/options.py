"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from editact.config.settings import Settings

Config = Annotated[
    str | None,
    typer.Option("--config", "-c", metavar="FILE|PRESET", help="A YAML file, or a preset's name."),
]
SandboxKind = Annotated[
    str | None, typer.Option("--sandbox", metavar="KIND", help="docker, bubblewrap or local.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The record's folder. By default, a new one in your data folder."
    ),
]
Results = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
Against = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Saved predictions to compare with. It may be repeated."),
]
Concurrency = Annotated[int, typer.Option(metavar="N", min=1, help="Jobs at once.")]
BudgetSeconds = Annotated[
    float | None, typer.Option(metavar="N", min=0, help="Begin no job after so long.")
]
BudgetTokens = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Begin no job past so many tokens in all.")
]
BudgetUsd = Annotated[
    float | None, typer.Option(metavar="N", min=0, help="Begin no job past this cost in all.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Runs = Annotated[list[Path], typer.Argument(help="Runs, or logs that `editact import` reads.")]
AllRuns = Annotated[bool, typer.Option("--all-runs", help="Also take runs that did not pass.")]
JudgeKind = Annotated[str | None, typer.Option("--judge", metavar="KIND", help="Sets judge.kind.")]
Simulate = Annotated[
    str | None,
    typer.Option(metavar="DOMAIN", help="Run nothing, and have a model predict each result."),
]
Network = Annotated[bool, typer.Option("--network", help="Let the sandbox online.")]
MaxSteps = Annotated[int | None, typer.Option(metavar="N", help="The step budget of a run.")]
Suite = Annotated[str, typer.Argument(help="`starter`, `small-dev`, or a file or folder of tasks.")]
Tasks = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Only the tasks with such an id. It may be repeated."),
]
Agent = Annotated[
    str | None,
    typer.Option(metavar="MODULE:CALLABLE", help="Your own agent, in place of our loop."),
]
SeparateVerifier = Annotated[
    bool, typer.Option("--separate-verifier", help="Grade a copy of the work in a new sandbox.")
]
SkipBroken = Annotated[
    bool, typer.Option("--skip-broken", help="Leave out tasks that cannot load.")
]
NoCheck = Annotated[bool, typer.Option("--no-check", help="Do not try each task's solution first.")]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
]


def run_settings(
    config: str | None, sandbox: str | None, network: bool, max_steps: int | None, **more: Any
) -> "Settings":
    """Load the settings, with the flags of a command that runs agents."""
    from editact.config.loading import load_settings

    flags = {"kind": sandbox, "network": network or None}
    return load_settings(config, sandbox=flags, budget={"steps": max_steps}, **more)
