"""AEWM-RFT against Self-RFT: a student learns from each arm's passed runs, then plays alone."""

import json
from functools import partial
from statistics import fmean

from learn_steps import (
    CAREFUL,
    CONFIG,
    compare,
    difference,
    editact,
    rewards_in,
    serving,
    train,
    written,
)
from measure import heading, row

from editact.io.json_files import read_records

# Self-RFT comes first: it has fewer passed runs, and so sets the number of rows.
ARMS = {"self-rft": "react", "aewm-rft": CAREFUL}


def learn_actor(options):
    export(options.out)
    scores = {"untrained": [rewards_of(options, "untrained", lambda: options.student)]}
    for seed in range(1, options.seeds + 1):
        for arm in ARMS:
            rows, folder = options.out / f"{arm}.jsonl", options.out / "models" / f"{arm}-{seed}"
            make_model = partial(train, options, options.student, [rows], folder, seed)
            scores.setdefault(arm, []).append(rewards_of(options, folder.name, make_model))
    report(scores)


def export(out):
    limit = ()
    for arm, strategy in ARMS.items():
        rows = out / f"{arm}.jsonl"
        flags = ("--format", "rft", "--strategy", strategy, "--exclude", "small-test", *limit)
        editact("export", out / "collected", *flags, "--out", rows)
        limit = ("--limit", sum(1 for _ in read_records(rows)))


def rewards_of(options, name, make_model):
    """Return each test task's reward. A model that has been scored is not made again."""
    file = options.out / "scores" / f"{name}.json"
    if not file.exists():
        runs = options.out / "tested" / name
        with serving(make_model(), options.out) as actor:
            config = written(options.out / "actor.yaml", {"extends": str(CONFIG), "actor": actor})
            compare(options.test, ["react"], runs, config)
        written(file, rewards_in(runs, "react"))
    return json.loads(file.read_text())


def report(scores):
    """An arm's reward on a task is its mean over seeds."""
    every = [rewards for seeds in scores.values() for rewards in seeds]
    tasks = [task for task in every[0] if all(each.get(task) is not None for each in every)]
    means = {arm: {t: fmean(s[t] for s in seeds) for t in tasks} for arm, seeds in scores.items()}
    heading(f"The student on {len(tasks)} tasks; {len(every[0]) - len(tasks)} more lack a score")
    for arm, seeds in scores.items():
        each = ", ".join(f"{100 * fmean(s[task] for task in tasks):.1f}" for s in seeds)
        row(arm, f"{100 * fmean(means[arm].values()):.1f}", f"by seed: {each}" * (len(seeds) > 1))
    for baseline, target in (("untrained", "target: 15"), ("self-rft", "target: over 2.6")):
        gains = {task: means["aewm-rft"][task] - means[baseline][task] for task in tasks}
        row(f"aewm-rft less {baseline}", difference(gains), target)
