"""An invented world, which no model can know: a table of facts, and questions on it."""

import random
from collections.abc import Iterator
from typing import NamedTuple

_STARTS = (
    "Bral",
    "Cov",
    "Dren",
    "Esk",
    "Fald",
    "Gorm",
    "Hesp",
    "Jarn",
    "Kelv",
    "Morv",
    "Tul",
    "Vesk",
)
_MIDDLES = ("a", "e", "i", "o", "u")
_ENDS = ("dral", "lith", "mund", "rask", "thel", "vorn", "wick", "zeth")
_GOODS = ("rope", "glass", "sails", "clocks", "paper", "anchors", "lamps", "barrels")

_OF_A_KIND = {"river": 4, "town": 6, "firm": 6, "ship": 6}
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
    """A question, and how many facts it takes."""

    question: str
    answer: str
    hops: int


class Fiction:
    """The same seed always gives the same world. `facts` holds each thing's links, by its name."""

    def __init__(self, seed: int) -> None:
        chance = random.Random(seed)
        possible = [
            start + middle + end for start in _STARTS for middle in _MIDDLES for end in _ENDS
        ]
        names = iter(chance.sample(possible, sum(_OF_A_KIND.values())))
        rivers, towns, firms, ships = (
            [next(names) for _ in range(count)] for count in _OF_A_KIND.values()
        )
        self.facts: dict[str, dict[str, str]] = {}
        for name in rivers:
            self.facts[name] = {"is a": "river", "length": f"{chance.randint(40, 900)} km"}
        for name, year in zip(towns, chance.sample(range(1100, 1700), len(towns)), strict=True):
            links = {"founded in": str(year), "on the river": chance.choice(rivers)}
            self.facts[name] = {"is a": "town"} | links
        for name, goods in zip(firms, chance.sample(_GOODS, len(firms)), strict=True):
            self.facts[name] = {"is a": "firm", "based in": chance.choice(towns), "makes": goods}
        for name in ships:
            links = {
                "built by": chance.choice(firms),
                "launched in": str(chance.randint(1800, 1950)),
            }
            self.facts[name] = {"is a": "ship"} | links

    @property
    def table(self) -> str:
        """All facts, a thing a line."""
        return "\n".join(map(self.page, self.facts))

    def page(self, name: str) -> str:
        """Return the facts on one thing."""
        return " | ".join([name, *(f"{link} {to}" for link, to in self.facts[name].items())])

    def puzzles(self) -> Iterator[Puzzle]:
        """Yield each question that the table answers."""
        for kind, links, wording in _QUESTIONS:
            for name in (name for name, facts in self.facts.items() if facts["is a"] == kind):
                answer = name
                for link in links:
                    answer = self.facts[answer][link]
                yield Puzzle(wording.format(name), answer, len(links))
