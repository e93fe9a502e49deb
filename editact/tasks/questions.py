"""Choosing a question's search source, and scoring its answer."""

from collections.abc import Sequence

from editact.config.settings import Settings
from editact.core.errors import InputError
from editact.core.matching import Scores, matched
from editact.loop.models import AgentModels
from editact.tasks.answers import Grader
from editact.tasks.task import Question
from editact.tools.search.source import Source


def source_for(question: Question, models: AgentModels) -> Source:
    """Return the question's own corpus, or the configured source, or its file's paragraphs."""
    if source := question.corpus or models.source or question.paragraphs:
        return source
    raise InputError(
        f"task {question.id} has nowhere to search: set search.engine or search.corpus"
    )


class Marking:
    """Scores the answers to one batch of questions, the same way for every strategy."""

    def __init__(self, settings: Settings, questions: Sequence[Question]) -> None:
        self._grading = settings.grading
        needs_model = any(self._metric(each) == "model" for each in questions)
        self.grader = Grader(settings) if needs_model else None

    @property
    def fingerprint(self) -> list[object]:
        """The settings that a score depends on."""
        grader = self.grader
        return [self._grading, grader and grader.model.fingerprint, grader and grader.prompts.hash]

    async def mark(self, question: Question, answer: str) -> tuple[float, Scores]:
        """Return the reward, and the score under each metric."""
        scores = matched(answer, question.answers, question.is_hotpotqa)
        if (metric := self._metric(question)) == "model":
            assert self.grader
            scores[metric] = await self.grader.grade(
                question.instruction, " OR ".join(question.answers), answer, question.answer_is_set
            )
        return scores[metric], scores

    def _metric(self, question: Question) -> str:
        default = "model" if question.graded_by_model else "match"
        return default if self._grading == "auto" else self._grading
