"""RL for a simulator: the turns to predict, and the reward for a prediction."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from editact.config.settings import Settings
from editact.core.concurrency import run_sync
from editact.core.digests import digest_of
from editact.core.errors import InputError, ModelError, describe
from editact.core.jsonio import Json
from editact.core.messages import TOKENS_PER_MESSAGE
from editact.io.json_files import read_records
from editact.reports.text import plural
from editact.trainers.examples import read_rows
from editact.world.bench.rows import benchmark_files_in, files_at, rows_in
from editact.world.checks import checked
from editact.world.rubric import Rubric
from editact.world.turns import Case, read_prediction

log = logging.getLogger("editact")

RUBRIC_SHARE = 0.9
GRADES_AT_ONCE = 16
UNGRADED_ROUNDS = 3


def holds_turns(data: Path) -> bool:
    """Whether a path holds turns to predict, and not tasks."""
    if data.is_dir():
        return bool(benchmark_files_in(data))
    if not data.is_file() or ".json" not in data.name.lower():
        return False
    names = {name.lower() for name in next(read_records(data), (0, {}))[1]}
    return "messages" in names or {"task", "response"} <= names


class _Turn(NamedTuple):
    """The turns of one run share its case, which ends at its last."""

    whole: Case
    place: int

    @property
    def case(self) -> Case:
        if self.place == len(self.whole.earlier):
            return self.whole
        action, observation = self.whole.earlier[self.place]
        earlier, truth = self.whole.earlier[: self.place], read_prediction(observation)[0]
        return self.whole._replace(earlier=earlier, action=action, truth=truth)


class SimulatorJob:
    """Takes rows in the benchmark's format, or those that `export --format world` trains on."""

    def __init__(self, data: Path, settings: Settings) -> None:
        self._turns = [turn for file in files_at(data) for turn in _turns_in(file)]
        self.rubric, self._ungraded = Rubric(settings), 0
        self.model = self.rubric.model
        self.digest = digest_of(*(f"{t.place} {t.case.action} {t.case.truth}" for t in self._turns))

    def fit_into(self, tokenizer: Any, room: int) -> int:
        """Leave out the turns whose prompt is over `room` tokens, and count the rest."""

        @cache
        def size(text: str) -> int:
            valid = text.encode(errors="replace").decode()
            return len(tokenizer(valid, add_special_tokens=False)["input_ids"]) + TOKENS_PER_MESSAGE

        fitting = [t for t in self._turns if sum(size(m.text) for m in t.case.messages) <= room]
        over = f"a prompt of over {room:,} tokens (train.max_length less train.max_new_tokens)"
        if not fitting:
            raise InputError(f"nothing is left to train on: each turn has {over}")
        if left_out := len(self._turns) - len(fitting):
            log.warning("%s left out, with %s", plural(left_out, "turn"), over)
        self._turns = fitting
        return len(fitting)

    def prompt(self, item: int) -> list[Json]:
        """Return the chat that asks for one prediction."""
        return [message.chat for message in self._turns[item].case.messages]

    def reward(self, completions: list[list[Json]], item: list[int], **_: Any) -> list[float]:
        """Reward each prediction, as TRL asks."""
        cases = {each: self._turns[each].case for each in item}
        replies = [completion[0].get("content") or "" for completion in completions]
        return run_sync(self.rewards([cases[each] for each in item], replies))

    async def rewards(self, cases: Sequence[Case], replies: Sequence[str]) -> list[float]:
        """Weigh rubric and rule at 9 to 1. Praise of itself forfeits both.

        Where one prediction gets no grade, its whole group goes by the rule, which keeps it fair.
        """
        turn = asyncio.Semaphore(GRADES_AT_ONCE)
        parts = await asyncio.gather(
            *(self._parts(*e, turn) for e in zip(cases, replies, strict=True))
        )
        ungraded: dict[int, bool] = defaultdict(bool)
        for case, (rubric, _) in zip(cases, parts, strict=True):
            ungraded[id(case)] |= rubric is None
        self._ungraded = self._ungraded + 1 if all(ungraded.values()) else 0
        if self._ungraded >= UNGRADED_ROUNDS:
            raise ModelError(f"the grader failed in every group, {UNGRADED_ROUNDS} times in a row")
        return [
            RUBRIC_SHARE * (0 if ungraded[id(case)] else rubric or 0) + (1 - RUBRIC_SHARE) * rule
            for case, (rubric, rule) in zip(cases, parts, strict=True)
        ]

    async def _parts(
        self, case: Case, reply: str, turn: asyncio.Semaphore
    ) -> tuple[float | None, float]:
        prediction = read_prediction(reply)[0]
        if (checks := checked(prediction, case.truth)).self_praise or not reply.strip():
            return 0, 0
        try:
            async with turn:
                grade = await self.rubric.grade(case, prediction)
            if grade.scores:
                return (grade.total - 1) / 4, checks.score
            fault = f"its verdict could not be parsed: {grade.reply!r:.80}"
        except ModelError as error:
            fault = describe(error)
        log.warning("a group is rewarded by rule alone, because the grader failed: %s", fault)
        return None, checks.score


def _turns_in(file: Path) -> Iterator[_Turn]:
    if "messages" not in next(read_records(file), (0, {}))[1]:
        yield from (_Turn(row.case, len(row.case.earlier)) for row in rows_in([file]))
        return
    for row, (_, record) in zip(read_rows([file]), read_records(file), strict=True):
        system, *rest = row.request.messages
        if record.get("kind") != "world" or len(rest) % 2:
            raise InputError(f"{row.place}: not a row of `editact export --format world`")
        pairs = [(a.text, b.text) for a, b in zip(rest[::2], rest[1::2], strict=True)]
        whole = Case(str(record.get("domain")), system.text, pairs, "", "")
        yield from (_Turn(whole, (len(rest) + place) // 2) for place in row.marked)
