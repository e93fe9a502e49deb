"""An episode, as it is stored."""

import hashlib
import re
from collections.abc import Mapping

from editact.batch.journal import Result
from editact.compare.statistics import passed
from editact.core.usage import Usage

EPISODES_FILE, RUNS_FOLDER = "episodes.jsonl", "runs"


class Episode(Result):
    """A line of `episodes.jsonl`. `attempts` holds each run's reward, where one was chosen."""

    task: str
    strategy: str
    trial: int
    reward: float | None = None
    simulated: bool = False
    status: str = "error"
    attempts: tuple[float, ...] = ()
    steps: int = 0
    rewrites: int = 0
    fallbacks: int = 0
    seconds: float = 0
    usage: dict[str, Usage] = {}

    @property
    def key(self) -> str:
        """The name of its record's folder."""
        return episode_name(self.task, self.strategy, self.trial)

    @property
    def rests_on(self) -> Mapping[str, str]:
        """Its task and its strategy."""
        return {"tasks": self.task, "strategies": self.strategy}

    @property
    def passed(self) -> bool:
        """Only a full reward is a pass, and only for work that was really done."""
        return passed(self.reward or 0) and not self.simulated

    @property
    def spent(self) -> Usage:
        """What all roles used."""
        return sum(self.usage.values(), Usage())


def episode_name(task: str, strategy: str, trial: int) -> str:
    """Make a name that is safe for a folder, and that no other episode has in any letter case."""
    plain = f"{task}__{strategy}"
    safe = re.sub(r"[^a-z0-9_@-]", "-", plain.lower())[:150]
    if safe != plain:
        safe += "-" + hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:8]
    return f"{safe}__{trial}"
