"""What questions need that other tasks do not: somewhere to search, and a grade for the answer."""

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
    """How the questions of one batch are graded, whatever the strategy."""

    def __init__(self, settings: Settings, questions: Sequence[Question]) -> None:
        self._grading = settings.grading
        needs_model = any(self._measure(each) == "model" for each in questions)
        self.grader = Grader(settings) if needs_model else None

    @property
    def fingerprint(self) -> list[object]:
        """All that a grade depends on."""
        grader = self.grader
        return [self._grading, grader and grader.model.fingerprint, grader and grader.prompts.hash]

    async def mark(self, question: Question, answer: str) -> tuple[float, Scores]:
        """Return the reward, and every score that was worked out."""
        scores, measure = (
            matched(answer, question.answers, question.is_hotpotqa),
            self._measure(question),
        )
        if measure == "model":
            assert self.grader
            reference = " OR ".join(question.answers)
            scores[measure] = await self.grader.grade(
                question.instruction, reference, answer, question.several
            )
        return scores[measure], scores

    def _measure(self, question: Question) -> str:
        usual = "model" if question.by_model else "match"
        return usual if self._grading == "auto" else self._grading
