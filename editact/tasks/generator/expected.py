"""Grading a short reply, which may give its value inside a sentence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

MAX_REPLY_WORDS = 60

_NUMBER = re.compile(
    r"(?<![\w.-])(?<!\d[:/])(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)"
    r"(?:ms|s|[kmg]?b|k?g|[kc]?m|st|nd|rd|th)?(?!\w|\.\w|[:/-]\d)"
)
_WORKING = re.compile(r"(?<!\d)\d+(?: ?[-+*/x\u00d7] ?\$?\d+)+")
_NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen", "twenty"),
)
_ABSENT = re.compile(
    r"\b(?:none|nobody|no one|no such|(?:is|there's|are|has|have|contains|found) no)\b"
    r"|(?:\bnot|n't) (?:found|exist|listed|set|present|defined|in|contain|have (?:an?|any))\b"
    r"|^no\b"
)
# These report the agent's own failure, or repeat the question, and so answer nothing.
_NO_RESULT = re.compile(
    r"no such file or directory|command not found|\bno (?:idea|answer|way|access)\b"
    r"|\bi (?:do not|don't) have\b|\bsay none if [^.]*"
)
_NONE = "none"


@dataclass(frozen=True)
class Expected:
    """The right answer to a question.

    Attributes:
        value: A number, a text, or None if the thing asked for does not exist.
        rivals: Other candidates. A reply that holds one fails, so a pasted list does not pass.
            Where the value is a number, so is every other number that is not `given`. The rival
            `none` stands for every way of saying that the thing does not exist.
        given: The numbers that a reply may repeat, such as those in the question.
    """

    value: int | str | None
    rivals: tuple[str, ...] = ()
    given: tuple[Decimal, ...] = ()

    def accepts(self, reply: str) -> bool:
        """Return whether a reply gives the value as a whole token, and no rival."""
        text = _plain(reply)
        if len(text.split()) > MAX_REPLY_WORDS or any(_holds(text, each) for each in self.rivals):
            return False
        says_absent = _ABSENT.search(_NO_RESULT.sub("", text)) is not None
        if self.value is None:
            return says_absent
        if says_absent and _NONE in self.rivals:
            return False
        if isinstance(self.value, str):
            return _holds(text, self.value)
        stated = set(_numbers(_WORKING.sub(" ", text))) - set(self.given)
        spelled = {Decimal(n) for n, word in enumerate(_NUMBER_WORDS) if _holds(text, word)}
        return (stated or spelled - set(self.given)) == {self.value}


def expect(
    value: int | str | None,
    question: str,
    candidates: Iterable[str] = (),
    operands: Iterable[int] = (),
) -> Expected:
    """Return the expected answer, allowing a reply to repeat whatever the question says.

    Args:
        value: The right answer, or None if the thing asked for does not exist.
        question: The task's instruction. If it offers `none` as an answer, that is a candidate.
        candidates: What could be mistaken for the answer. It may include the answer.
        operands: The numbers that the answer is computed from, which a reply may also repeat.
    """
    asked = _plain(question)
    rivals = {each for each in candidates if each != str(value) and not _holds(asked, each)}
    if value is not None and _holds(asked, _NONE):
        rivals.add(_NONE)
    return Expected(value, tuple(sorted(rivals)), (*_numbers(asked), *map(Decimal, operands)))


def _plain(text: str) -> str:
    return " ".join(text.replace("\u2019", "'").split()).casefold()


def _holds(text: str, token: str) -> bool:
    whole = rf"(?<!\w)(?<!\w[.@-]){re.escape(_plain(token))}(?!\w|[.@-]\w)"
    return re.search(whole, text) is not None


def _numbers(text: str) -> tuple[Decimal, ...]:
    return tuple(Decimal(found.replace(",", "")) for found in _NUMBER.findall(text))
