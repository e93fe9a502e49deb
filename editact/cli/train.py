"""`editact train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from editact.cli import options
from editact.cli.bench import print_report

if TYPE_CHECKING:
    from editact.config.settings import Settings

train = typer.Typer(help="Fit a judge, or train a model.", rich_markup_mode=None)

_Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="A name on Hugging Face, or a folder.")
]
_LoraRank = Annotated[
    int | None, typer.Option(metavar="N", help="Train an adapter; 0 trains all weights.")
]
_Epochs = Annotated[float | None, typer.Option(metavar="N", help="Passes over the data.")]
_MaxSteps = Annotated[int | None, typer.Option(metavar="N", help="Stop after so many updates.")]


@train.command()
def judge(
    data: Annotated[str, typer.Argument(help="Labelled runs, or a decision log.")],
    out: options.Results,
    against: options.Against = None,
    config: options.Config = None,
) -> None:
    """Fit the learned judge, and cross-validate it by task."""
    from editact.config.loading import load_settings
    from editact.reports.activity import showing_activity
    from editact.reports.text import printable
    from editact.trainers.judge import train_judge

    with showing_activity():
        report = train_judge(data, out, load_settings(config), against or ())
    print_report(report, out)
    print(printable(f"To use it, set judge: {{kind: learned, path: {out}}}, or kind: cascade."))


@train.command()
def sft(
    data: Annotated[list[Path], typer.Argument(help="Rows from `editact export`.")],
    out: options.Results,
    model: _Model = None,
    lora_rank: _LoraRank = None,
    epochs: _Epochs = None,
    max_steps: _MaxSteps = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows to measure the loss on.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Fine-tune a model on the marked turns. Run it again to resume."""
    from editact.reports.activity import showing_activity
    from editact.reports.tables import print_tables

    settings = _settings(config, model, lora_rank, epochs, max_steps).train
    with showing_activity():
        from editact.trainers.sft import train_sft

        done = train_sft(data, out, settings, validation)
    lines = [
        f"The {name} went from {losses[0]:.3f} to {losses[-1]:.3f}."
        for name, losses in (("loss", done.losses), ("validation loss", done.validation_losses))
        if losses
    ]
    hint = f"To use it, set ACTOR_MODEL or WM_MODEL to {out.resolve()} and unset its base URL"
    print_tables([], [*lines, hint])


@train.command()
def grpo(
    data: Annotated[
        str, typer.Argument(help="World rows for a simulator, or a suite for an agent.")
    ],
    out: options.Results,
    model: _Model = None,
    lora_rank: _LoraRank = None,
    epochs: _Epochs = None,
    max_steps: _MaxSteps = None,
    simulate: options.Simulate = None,
    config: options.Config = None,
) -> None:
    """Train a simulator, or an agent inside one, by GSPO. Run it again to resume."""
    from statistics import fmean

    from editact.reports.activity import showing_activity
    from editact.reports.tables import print_tables
    from editact.reports.text import plural

    settings = _settings(config, model, lora_rank, epochs, max_steps, simulate)
    with showing_activity():
        from editact.trainers.grpo import train_grpo

        done = train_grpo(data, out, settings)
    norms, rewards = done.gradient_norms, done.rewards
    lines = [
        f"{plural(len(norms), 'update')}, {sum(map(bool, norms)):,} of them with a gradient. "
        f"Rewards differed within {1 - fmean(done.shares_of_flat_groups):.0%} of the groups.",
        f"The mean reward was {rewards[0]:.3f} in the first round, and {rewards[-1]:.3f} in the "
        "last. Rounds differ in their items, so measure any gain on held-out data.",
        f"The model is in {out.resolve()}",
    ]
    print_tables([], lines)


def _settings(
    config: str | None,
    model: str | None,
    lora_rank: int | None,
    epochs: float | None,
    max_steps: int | None,
    domain: str | None = None,
) -> "Settings":
    from editact.config.loading import load_settings
    from editact.config.plugins import require
    from editact.core.errors import InputError

    flags = {"model": model, "lora_rank": lora_rank, "epochs": epochs, "max_steps": max_steps}
    settings = load_settings(config, train=flags, simulation={"domain": domain})
    if not settings.train.model:
        raise InputError("name the model to start from, with --model or train.model")
    require("train", "training", "torch", "trl", "peft", "datasets")
    return settings
