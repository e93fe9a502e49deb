"""The suites `fiction` and `fiction-N`: questions on the invented world with that seed."""

import re

from editact.tasks.task import Question
from editact.tools.search.corpus import Corpus
from editact.world.fiction import Fiction

NAME = re.compile(r"fiction(?:-(\d{1,9}))?", re.IGNORECASE)


def questions(seed: int) -> list[Question]:
    """Each thing also has a page, so the same questions can be searched for real."""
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
