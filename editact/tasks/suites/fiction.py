"""The suites `fiction` and `fiction-N`: questions on the invented world with that seed."""

import re

from editact.tasks.task import Question
from editact.tools.search.corpus import Corpus
from editact.world.fiction import Fiction

NAME = re.compile(r"fiction(?:-(\d{1,9}))?\Z", re.IGNORECASE)


def questions(seed: int) -> list[Question]:
    """Return the questions, with a corpus so that they can also be searched without a simulator."""
    world, corpus = Fiction(seed), Corpus()
    for name in world.facts:
        corpus.add(name, world.page(name))
    return [
        Question(
            id=f"fiction-{seed}-{puzzle.hops}hop-{number}",
            instruction=puzzle.question,
            answers=(puzzle.answer,),
            corpus=corpus,
            facts=world.table,
        )
        for number, puzzle in enumerate(world.puzzles())
    ]
