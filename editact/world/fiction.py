"""A generated table of made-up facts, which no model can know, and questions about it."""

import random
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

_STARTS = (
    *("Bral", "Cov", "Dren", "Esk", "Fald", "Gorm"),
    *("Hesp", "Jarn", "Kelv", "Morv", "Tul", "Vesk"),
)
_MIDDLES = ("a", "e", "i", "o", "u")
_ENDS = ("dral", "lith", "mund", "rask", "thel", "vorn", "wick", "zeth")
_GOODS = ("rope", "glass", "sails", "clocks", "paper", "anchors", "lamps", "barrels")

_COUNTS = {"river": 4, "town": 6, "firm": 6, "ship": 6}
# Each question follows these links from a thing of its kind.
_QUESTIONS = (
    ("town", ("founded in",), "In which year was the town of {} founded?"),
    ("firm", ("based in", "on the river"), "On which river lies the town where {} is based?"),
    ("ship", ("built by", "makes"), "Besides ships, what does the builder of the {} make?"),
    (
        "ship",
        ("built by", "based in", "founded in"),
        "In which year was the town founded in which the builder of the {} is based?",
    ),
)


class Puzzle(NamedTuple):
    """A question, its answer, and the number of facts needed to answer it."""

    question: str
    answer: str
    hops: int


class Fiction:
    """The facts for one seed. `facts` maps each thing's name to its attributes."""

    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        possible = list(map("".join, product(_STARTS, _MIDDLES, _ENDS)))
        names = iter(rng.sample(possible, sum(_COUNTS.values())))
        rivers, towns, firms, ships = (
            [next(names) for _ in range(count)] for count in _COUNTS.values()
        )
        self.facts: dict[str, dict[str, str]] = {}
        for name in rivers:
            self.facts[name] = {"is a": "river", "length": f"{rng.randint(40, 900)} km"}
        for name, year in zip(towns, rng.sample(range(1100, 1700), len(towns)), strict=True):
            links = {"founded in": str(year), "on the river": rng.choice(rivers)}
            self.facts[name] = {"is a": "town"} | links
        for name, goods in zip(firms, rng.sample(_GOODS, len(firms)), strict=True):
            self.facts[name] = {"is a": "firm", "based in": rng.choice(towns), "makes": goods}
        for name in ships:
            links = {"built by": rng.choice(firms), "launched in": str(rng.randint(1800, 1950))}
            self.facts[name] = {"is a": "ship"} | links

    @property
    def table(self) -> str:
        """All facts, with one line for each thing."""
        return "\n".join(map(self.page, self.facts))

    def page(self, name: str) -> str:
        """Return the line of facts about one thing."""
        return " | ".join([name, *(f"{link} {to}" for link, to in self.facts[name].items())])

    def puzzles(self) -> Iterator[Puzzle]:
        """Yield each question that the table answers."""
        for kind, links, wording in _QUESTIONS:
            for name in (name for name, facts in self.facts.items() if facts["is a"] == kind):
                answer = name
                for link in links:
                    answer = self.facts[answer][link]
                yield Puzzle(wording.format(name), answer, len(links))
