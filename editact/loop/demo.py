"""The demo task, and the check of its answer."""

import re
from pathlib import Path
from typing import NamedTuple

from editact.io.files import shipped
from editact.io.yaml_files import read_yaml
from editact.records.format import Run
from editact.records.writer import save_run

MAX_STEPS = 8


class Demo(NamedTuple):
    """A question about some files."""

    instruction: str
    answer: str
    files: Path

    @classmethod
    def load(cls) -> "Demo":
        """Read the task that ships with EditAct."""
        folder = shipped("sandboxes") / "demo"
        return cls(**read_yaml(folder / "task.yaml")[0], files=folder / "files")

    def check(self, run: Run, folder: Path) -> list[str]:
        """Record the reward, and say plainly what the run did and did not show."""
        correct = bool(re.search(rf"(?<![\d.]){re.escape(self.answer)}(?!\.?\d)", run.answer or ""))
        save_run(folder, run.changed(reward=float(correct)))
        outcome = "correct" if correct else "wrong" if run.answer else "missing"
        return [
            f"The answer is {outcome}: the files say {self.answer}.",
            f"EditAct rewrote {run.rewrites} of {run.steps} steps."
            if run.rewrites
            else "No step was rewritten, so this run shows the verdicts but no edit.",
        ]
