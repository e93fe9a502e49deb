"""Past runs, with the settings under which their turns are read."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from editact.batch.journal import Result
from editact.config.loading import load_settings
from editact.config.settings import Endpoint, Settings
from editact.core import jsonio
from editact.core.usage import Usage
from editact.models.role import priced
from editact.records.format import Run
from editact.records.reader import read_events, read_run
from editact.reports.text import plural

TOKENS_A_REPLY = 200
_OF_THE_AGENT = ("text_actions", "domain", "judge_replies")


class Source(NamedTuple):
    """A run. Its `name` is its folder's, made unique among the others."""

    name: str
    folder: Path
    run: Run
    settings: Settings

    @property
    def digest(self) -> str:
        """A fingerprint of what was said, which is the same each time a log is imported."""
        digest = hashlib.sha256()
        for event in read_events(self.folder):
            digest.update(jsonio.encode(event.model_dump(exclude={"time"})))
        return digest.hexdigest()[:16]


class TurnResult(Result):
    """What a batch made of one turn of a run."""

    run: str
    turn: int
    usage: Usage = Usage()

    @property
    def key(self) -> str:
        """The run's name and the turn's number."""
        return f"{self.run}:{self.turn}"

    @property
    def rests_on(self) -> Mapping[str, str]:
        """Its run."""
        return {"runs": self.run}

    @property
    def spent(self) -> Usage:
        """What its model calls used."""
        return self.usage


def sources_in(folders: Sequence[Path], settings: Settings) -> list[Source]:
    """Read the runs. How an agent writes its actions comes from its run, unless the user says."""
    sources, names, made = [], Counter[str](), dict[bytes, Settings]()
    for folder in folders:
        run, name = read_run(folder), folder.resolve().name
        own = {k: run.settings.get(k) for k in _OF_THE_AGENT if k not in settings.model_fields_set}
        if (key := jsonio.encode(own)) not in made:
            made[key] = load_settings(settings, **own)
        names[name] += 1
        sources.append(Source(name + f"-{names[name]}" * (names[name] > 1), folder, run, made[key]))
    return sources


def estimate(calls: int, prompt_tokens: int, endpoint: Endpoint | None) -> str:
    """Word what a batch will cost, before it begins."""
    if endpoint is None:
        return "Estimated cost: none, since no model is called."
    guess = Usage(prompt_tokens=prompt_tokens, completion_tokens=calls * TOKENS_A_REPLY)
    cost = priced(guess, endpoint.price).cost_usd
    dollars = "set a price to see it in dollars" if cost is None else f"about ${cost:,.2f}"
    return (
        f"Estimated cost: {plural(calls, 'call')} to {endpoint.model} with {prompt_tokens:,} "
        f"prompt tokens, before any cache hits or thinking; {dollars}."
    )
