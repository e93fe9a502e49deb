"""The commands that make training data and use it: `annotate`, `export` and `train`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from editact.cli import options
from editact.cli.bench import print_report
from editact.cli.options import count, takes
from editact.core.errors import InputError, known
from editact.reports.tables import print_tables
from editact.reports.text import plural, print_lines, printable

if TYPE_CHECKING:
    from editact.config.settings import Settings
    from editact.models.local.embedded import Trained

RUNS_PER_TASK = 8

train = Typer(help="Fit a judge, or train a model.", rich_markup_mode=None)


@dataclass(frozen=True)
class _TrainFlags:
    """The flags of every trainer, each named as its key in the `train` section."""

    model: Annotated[str | None, takes("NAME", "Start from this Hugging Face model or folder.")] = (
        None
    )
    lora_rank: Annotated[
        int | None, takes("N", "Train a LoRA adapter of this rank; 0 trains all weights.")
    ] = None
    epochs: Annotated[float | None, takes("N", "Make this many passes over the data.")] = None
    max_steps: Annotated[int | None, takes("N", "Stop after this many updates.")] = None

    def settings(self, config: str | None, domain: str | None = None) -> "Settings":
        """Load the settings, and check that training can start."""
        from editact.io.extras import require

        settings = options.settings(config, train=asdict(self), simulation={"domain": domain})
        if not settings.train.model:
            raise InputError("name the model to start from, with --model or train.model")
        require("train", "training", "torch", "trl", "peft", "datasets")
        return settings


@options.with_groups
def annotate(
    runs: options.Runs,
    out: options.Results,
    votes: Annotated[int, count("Ask this many times for each turn.", max=25)] = 3,
    all_runs: options.AllRuns = False,
    *,
    budget: options.Budget,
    config: options.Config = None,
) -> None:
    """Have a model label each turn of verified runs, with hindsight. Run it again to resume."""
    from editact.importers.files import Imported, as_runs
    from editact.training import annotate as annotating

    settings = options.settings(config)
    limits = budget.limits(settings.review_budget.cost_usd)
    with options.activity() as console, as_runs(runs, imported := Imported()) as folders:

        def show(estimate: str) -> None:
            console.print(printable(estimate), soft_wrap=True)

        summary = annotating.annotate(folders, out, settings, limits, votes, all_runs, show)
    print_lines(*imported.lines, *summary)


def export(
    runs: options.Runs,
    formats: Annotated[
        str,
        Option(
            "--format",
            metavar="F",
            help="Write rft, judge, revision, preference, runs, world or atif.",
        ),
    ],
    out: Annotated[Path, takes("FILE", "Write this file.")],
    trainer: Annotated[
        str | None,
        Option("--for", metavar="TRAINER", help="Write rows for trl, openai, sharegpt or verl."),
    ] = None,
    exclude: Annotated[
        list[str] | None, takes("TEST_SET", "Leave out this suite, .txt of task ids or id pattern.")
    ] = None,
    max_per_task: Annotated[int, count("Take at most N runs of each task.")] = RUNS_PER_TASK,
    limit: Annotated[int | None, count("Take at most N runs in all.")] = None,
    all_runs: options.AllRuns = False,
    ablations: Annotated[
        bool, Option("--ablations", help="Include the runs of ablation strategies.")
    ] = False,
    validation: Annotated[
        float, takes("SHARE", "Set this share of tasks aside to validate on.", min=0, max=1)
    ] = 0,
    per_turn: Annotated[bool, Option("--per-turn", help="Write one row for each turn.")] = False,
    reasoning_field: Annotated[
        str | None,
        takes(
            "NAME",
            "Put reasoning in reasoning_content (default), reasoning, thinking or "
            "content (default with --for).",
        ),
    ] = None,
    max_tokens: Annotated[int | None, count("Leave out rows of over N tokens.")] = None,
    balance: Annotated[
        bool, Option("--balance", help="Even out the formats, domains and labels.")
    ] = False,
    held_out: Annotated[int | None, count("Also make a benchmark of N rows.")] = None,
    benchmark: Annotated[
        bool, Option("--benchmark", help="Write world rows as AgentWorldBench has them.")
    ] = False,
    domain: Annotated[
        str | None, takes("NAME", "Give world rows this domain, and do not guess it.")
    ] = None,
    config: options.Config = None,
    strategy: Annotated[
        list[str] | None, takes("NAME", "Take only the runs of this strategy. Repeat for more.")
    ] = None,
) -> None:
    """Write runs as training data with its data card, or as ATIF."""
    from editact.importers.files import Imported, as_runs
    from editact.io.extras import require
    from editact.training.export import Export, Options, beside, check_target, export_atif, kinds_in
    from editact.training.selection import Filters
    from editact.training.trainer_rows import TRAINERS
    from editact.world.bench.steps import ENDING

    kinds, settings = kinds_in(formats), options.settings(config, simulation={"domain": domain})
    benchmark = benchmark or (kinds == ["world"] and out.name.lower().endswith(ENDING))
    if trainer is not None:
        trainer = known("trainer", trainer.strip().lower(), TRAINERS)
    filters = Filters(all_runs, ablations, exclude or (), max_per_task, limit, strategy or ())
    layout = Options(
        per_turn, reasoning_field, max_tokens, balance, validation, held_out, benchmark, trainer
    )
    if held_out:
        require("eval", "--held-out", "sklearn")
    imported = Imported()
    if trainer and kinds == ["atif"]:
        raise InputError("--for writes rows to train on, and ATIF holds runs; use --format rft")
    check_target(runs, out, kinds == ["atif"], trainer)
    if kinds == ["atif"]:
        unfiltered = Filters(all_runs, ablations, max_per_task=RUNS_PER_TASK)
        if filters != unfiltered or layout != Options():
            raise InputError("--format atif writes every run as it is, and takes no filter")
        with options.activity(), as_runs(runs, imported) as folders:
            export_atif(folders, out)
        return print_lines(*imported.lines, f"Wrote {plural(len(folders), 'run')} to {out}")
    dataset = Export(kinds, settings, filters, layout)
    with options.activity(), as_runs(runs, imported) as folders:
        dataset.write(folders, out, imported.lines)
    return print_tables(dataset.tables, [*dataset.about, f"See {beside(out, 'card', '.md')}"])


@train.command()
def judge(
    data: Annotated[str, Argument(help="Learn from these labelled runs, or this decision log.")],
    out: options.Results,
    against: options.Against = None,
    config: options.Config = None,
) -> None:
    """Fit the learned judge to labelled steps, and cross-validate it by task."""
    from editact.io.extras import require

    require("eval", "fitting a judge", "sklearn")
    from editact.training.judge import train_judge

    with options.activity():
        report = train_judge(data, out, options.settings(config), against or ())
    print_report(report, out)
    print_lines(f"To use it, set judge: {{kind: learned, path: {out}}}, or kind: cascade.")


@train.command()
@options.with_groups
def sft(
    data: Annotated[list[Path], Argument(help="Train on these files from `editact export`.")],
    out: options.Results,
    flags: _TrainFlags,
    validation: Annotated[
        Path | None, takes("FILE", "Measure the validation loss on these rows.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Fine-tune a model on exported rows. Run the same command again to resume."""
    settings = flags.settings(config).train
    with options.activity():
        from editact.training.sft import train_sft

        result = train_sft(data, out, settings, validation)
    _print_losses(result, out, "ACTOR_MODEL or WM_MODEL")


@train.command()
@options.with_groups
def dpo(
    data: Annotated[list[Path], Argument(help="Train on these preference pairs.")],
    out: options.Results,
    flags: _TrainFlags,
    config: options.Config = None,
) -> None:
    """Train a model to prefer the turn that did better. Run the same command again to resume."""
    settings = flags.settings(config).train
    with options.activity():
        from editact.training.dpo import train_dpo

        result = train_dpo(data, out, settings)
    _print_losses(result, out, "ACTOR_MODEL")


def _print_losses(result: "Trained", out: Path, variables: str) -> None:
    losses = {"loss": result.losses, "validation loss": result.validation_losses}
    lines = [f"The {name} went from {v[0]:.3f} to {v[-1]:.3f}." for name, v in losses.items() if v]
    print_lines(*lines, f"To use it, set {variables} to {out.resolve()} and unset its base URL")


@train.command()
@options.with_groups
def grpo(
    data: Annotated[str, Argument(help="Train a simulator on world rows, or an agent on a suite.")],
    out: options.Results,
    flags: _TrainFlags,
    simulate: options.Simulate = None,
    config: options.Config = None,
) -> None:
    """Train a simulator, or an agent inside one, by GSPO. Run the command again to resume."""
    from statistics import fmean

    settings = flags.settings(config, simulate)
    with options.activity():
        from editact.training.grpo import train_grpo

        result = train_grpo(data, out, settings)
    norms, rewards = result.gradient_norms, result.rewards
    print_lines(
        f"{plural(len(norms), 'update')}, {sum(map(bool, norms)):,} of them with a gradient. "
        f"Rewards differed within {1 - fmean(result.shares_of_flat_groups):.0%} of the groups.",
        f"The mean reward was {rewards[0]:.3f} in the first round, and {rewards[-1]:.3f} in the "
        "last. Rounds differ in their items, so measure any gain on held-out data.",
        f"The model is in {out.resolve()}",
    )
