"""The `cascade` judge: cheap judges settle what they are sure of, and the last gets the rest."""

from editact.core import concurrency
from editact.core.decisions import Step, Verdict
from editact.core.errors import describe
from editact.core.progress import log
from editact.core.protocols import Judge
from editact.io.redaction import redact


class CascadeJudge:
    """Asks its stages in order, and skips an early one that fails. A verdict names its stage."""

    def __init__(self, stages: dict[str, Judge], confidence: float) -> None:
        self.stages, self.confidence = stages, confidence

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Return the first verdict that is sure enough, or else the last stage's."""
        *cheap, last = self.stages
        for name in cheap:
            try:
                verdict = await self._ask(name, step, call)
            except Exception as error:
                log.warning("the %s judge is passed over: %s", name, redact(describe(error)))
                continue
            if verdict.label and verdict.confidence >= self.confidence:
                return verdict
        return await self._ask(last, step, call)

    async def _ask(self, name: str, step: Step, call: int | None) -> Verdict:
        verdict: Verdict = await concurrency.call(self.stages[name].judge, step, call)
        return verdict.changed(stage=name)
