"""Base classes for the result of one job in a batch."""

from collections.abc import Awaitable, Mapping
from typing import Self

from editact.core.errors import ContextOverflowError, ModelError, describe
from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.core.usage import Usage, metered


class Result(Frozen):
    """The result of a job. One with an `error` is run again when the batch resumes.

    `own_fault` marks an error that this job's input caused, which is no sign of an outage.
    """

    error: str | None = None
    own_fault: bool = False

    @property
    def key(self) -> str:
        """The job's name."""
        raise NotImplementedError

    @property
    def inputs(self) -> Mapping[str, str]:
        """The entries of the batch's settings that this job used, such as `{"tasks": "t1"}`."""
        return {}

    @property
    def spent(self) -> Usage:
        """The usage that counts toward the batch's budget."""
        return Usage()


class ModelResult(Result):
    """The result of a job that asks a model."""

    usage: Usage = Usage()

    @property
    def spent(self) -> Usage:
        return self.usage

    async def filled(self, work: Awaitable[Json], catch: type[Exception] = ModelError) -> Self:
        """Return a copy with the fields that `work` returns, or with its error, and its usage."""
        with metered() as usage:
            try:
                fields = await work
            except catch as error:
                too_long = isinstance(error, ContextOverflowError)
                fields = {"error": describe(error), "own_fault": too_long}
        return self.changed(**fields, usage=sum(usage.values(), Usage()))
