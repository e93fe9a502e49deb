"""`editact bench world`, with the flags of AgentWorldBench's own script."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from editact.cli import options

if TYPE_CHECKING:
    from editact.world.bench.scores import Scores

world = typer.Typer(help="Measure a simulator on AgentWorldBench's rows.", rich_markup_mode=None)

_Out = Annotated[
    Path, typer.Option("--output-dir", "--out", metavar="DIR", help="Write the results here.")
]
_Predictions = Annotated[
    Path, typer.Option(metavar="FILE", help="Read this file, which the step before wrote.")
]
_Url = Annotated[str | None, typer.Option(metavar="URL", help="Use the server at this address.")]
_Name = Annotated[str | None, typer.Option(metavar="NAME", help="Use the model of this name.")]
_Key = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="Send this key. Other users can see it, so prefer a config."),
]
_MaxTokens = Annotated[
    int | None, typer.Option(metavar="N", help="Write at most N tokens, or else 32,768.")
]
_Temperature = Annotated[
    float | None, typer.Option(metavar="N", help="Sample at this temperature, or else 0.6.")
]


@world.command()
def infer(
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Read this file, or this folder's *_test.jsonl.")
    ],
    model_base_url: _Url = None,
    model_name: _Name = None,
    model_api_key: _Key = None,
    output_dir: _Out = Path("results"),
    max_tokens: _MaxTokens = None,
    temperature: _Temperature = None,
    concurrency: options.Concurrency = 5,
    budget_seconds: options.BudgetSeconds = None,
    budget_tokens: options.BudgetTokens = None,
    budget_usd: options.BudgetUsd = None,
    config: options.Config = None,
) -> None:
    """Predict each row's observation. Run it again to resume."""
    from editact.batch.runner import Limits
    from editact.config.loading import load_settings
    from editact.reports.activity import showing_activity
    from editact.world.bench import steps
    from editact.world.bench.scores import Scores

    model = _endpoint(model_name, model_base_url, model_api_key, max_tokens, temperature)
    settings = load_settings(config, simulator=model)
    limits = Limits(concurrency, budget_seconds, budget_tokens, budget_usd)
    with showing_activity():
        scores = Scores(file := steps.infer(data_dir, output_dir, settings, limits))
    _print_and_exit(scores, f"Wrote {file}")


@world.command()
def judge(
    predictions: _Predictions,
    judge_base_url: _Url = None,
    judge_model: _Name = None,
    judge_api_key: _Key = None,
    output_dir: _Out = Path("results"),
    max_tokens: _MaxTokens = None,
    temperature: _Temperature = None,
    max_retries: Annotated[
        int, typer.Option(metavar="N", min=1, help="Ask up to N times for a valid rating.")
    ] = 3,
    prompts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use the benchmark's own prompts, from here.")
    ] = None,
    concurrency: options.Concurrency = 5,
    budget_seconds: options.BudgetSeconds = None,
    budget_tokens: options.BudgetTokens = None,
    budget_usd: options.BudgetUsd = None,
    config: options.Config = None,
) -> None:
    """Grade each prediction against the real observation. Run it again to resume."""
    from editact.batch.runner import Limits
    from editact.config.loading import load_settings
    from editact.reports.activity import showing_activity
    from editact.world.bench import steps
    from editact.world.bench.scores import Scores

    model = _endpoint(judge_model, judge_base_url, judge_api_key, max_tokens, temperature)
    settings = load_settings(config, grader=model)
    limits = Limits(concurrency, budget_seconds, budget_tokens, budget_usd)
    with showing_activity():
        file = steps.judge(predictions, output_dir, settings, limits, prompts, max_retries)
        (scores := Scores(file)).write_page(page := output_dir / "report.html")
    _print_and_exit(scores, f"See {page}")


@world.command()
def score(
    predictions: _Predictions,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML page.")
    ] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
) -> None:
    """Sum up the grades and the rule checks, with no model."""
    from editact.config.loading import load_settings
    from editact.reports.tables import print_tables
    from editact.world.bench.scores import Scores
    from editact.world.bench.steps import JUDGED_FILE, PREDICTIONS_FILE, results_file

    load_settings(config)
    scores = Scores(results_file(predictions, JUDGED_FILE, PREDICTIONS_FILE))
    if html:
        scores.write_page(html)
    if as_json:
        print(json.dumps(scores.figures))
    else:
        print_tables(scores.tables, scores.lines)


def _endpoint(*values: object) -> dict[str, object]:
    names = ("model", "base_url", "api_key", "max_tokens", "temperature")
    return dict(zip(names, values, strict=True))


def _print_and_exit(scores: "Scores", line: str) -> None:
    from editact.reports.tables import print_tables

    print_tables(scores.tables, [*scores.lines, line])
    raise typer.Exit(1 if scores.all_failed else 0)
