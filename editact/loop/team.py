"""The models that play a strategy. They keep nothing of a run, so one team serves many."""

import os

from editact.core.errors import InputError
from editact.core.progress import warn_once
from editact.core.protocols import Model
from editact.core.settings import SearchSettings, Settings
from editact.editing.editor import Editor
from editact.editing.selector import Selector
from editact.loop.ablations import NoReviser, RandomGate
from editact.loop.actor import Actor
from editact.loop.budget import check_prices
from editact.loop.reader import Reader
from editact.loop.strategies import Strategy
from editact.tools.search.corpus import Corpus, read_corpus
from editact.tools.search.source import Source
from editact.tools.search.web import Web
from editact.world.control import World
from editact.world.predictor import Predictor


class Team:
    """An actor and, as the strategy needs, an editor or a selector. A `world` replaces the tools.

    `corpus` is that of the settings, already read. `searches` asks for a page reader even where
    the settings name nowhere to search.
    """

    def __init__(
        self,
        settings: Settings,
        actor: Model | None = None,
        editor: Editor | None = None,
        corpus: Corpus | None = None,
        searches: bool = False,
    ) -> None:
        self.settings, self.strategy = settings, Strategy.named(settings.strategy)
        self.actor = Actor(settings, actor)
        kind, named = self.strategy.kind, settings.world_model.model or os.environ.get("WM_MODEL")
        usual = None if named else actor
        if self.strategy.judges and editor is None:
            judge = RandomGate(settings.gate_rate) if kind == "random-gate" else None
            reviser = NoReviser() if kind == "resample" else None
            editor = Editor(usual, config=settings, judge=judge, reviser=reviser)
        self.editor = editor if self.strategy.judges else None
        self.review = self.editor.stages if self.editor else None
        self._prepared = False
        self.looks_ahead = kind == "lookahead"
        selects = self.strategy.samples > 1
        self.selector = Selector(settings, usual, self.looks_ahead) if selects else None
        simulation = settings.simulation
        for_lookahead = {"state", "instruction"} if self.looks_ahead else set()
        if not simulation.domain and simulation.model_dump(
            exclude=for_lookahead, exclude_defaults=True
        ):
            raise InputError(
                "the simulation needs a domain: pass --simulate, or set simulation.domain"
            )
        self.predictor = (
            Predictor(settings, usual) if simulation.domain or self.looks_ahead else None
        )
        self.world = (
            World(simulation, self.predictor) if self.predictor and simulation.domain else None
        )
        self.models = {"actor": self.actor.model}
        self.models |= self.review.parts.models if self.review else {}
        self.models |= {"selector": self.selector.model} if self.selector else {}
        self.models |= {"simulator": self.predictor.model} if self.predictor else {}
        search = SearchSettings() if self.world else settings.search
        self.source: Source | None = Web(search) if search.engine else None
        self.source = corpus or read_corpus(search.corpus) if search.corpus else self.source
        self.reader = Reader(settings) if self.source or (searches and not self.world) else None
        self.models |= {"reader": self.reader.model} if self.reader else {}
        check_prices(settings.budget, self.models.values())
        if self.actor.model.is_greedy and (self.selector or kind == "resample"):
            warn_once(f"{settings.strategy} draws the same sample each time; set actor.temperature")

    async def prepare(self) -> None:
        """Check each server at no cost, and load any weights, once."""
        for model in () if self._prepared else self.models.values():
            await model.prepare()
        self._prepared = True
