"""Grading a short reply, which may give its value inside a sentence."""

import re
from dataclasses import dataclass
from decimal import Decimal

MAX_REPLY_WORDS = 60

_NUMBER = re.compile(
    r"(?<![\w.-])(?<!\d[:/])(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)"
    r"(?:ms|s|[kmg]?b|k?g|[kc]?m|st|nd|rd|th)?(?!\w|\.\w|[:/-]\d)"
)
_WORKING = re.compile(r"(?<!\d)\d+(?: ?[-+*/x\u00d7] ?\$?\d+)+ ?=")
_NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen", "twenty"),
)
_ABSENT = re.compile(
    r"\b(?:none|nobody|no one|no such|(?:there is|there's|there are|has) no)\b"
    r"|(?:\bnot|n't) (?:found|exist|listed|set|present|defined|in|contain|have (?:an?|any))\b"
    r"|^no\W*$"
)


@dataclass(frozen=True)
class Expected:
    """The right answer to a question.

    Attributes:
        value: A number, a text, or None if the thing asked for does not exist.
        rivals: Other candidates. A reply that holds one fails, so a pasted list does not pass.
            Where the value is a number, so is every other number that is not `given`.
        given: The numbers in the question, which a reply may repeat.
    """

    value: int | str | None
    rivals: tuple[str, ...] = ()
    given: tuple[Decimal, ...] = ()

    def accepts(self, reply: str) -> bool:
        """Return whether a reply gives the value as a whole token, and no rival."""
        text = _plain(reply)
        if len(text.split()) > MAX_REPLY_WORDS or any(_holds(text, each) for each in self.rivals):
            return False
        if self.value is None:
            return bool(_ABSENT.search(text))
        if _holds(text, "none"):
            return False
        if isinstance(self.value, str):
            return _holds(text, self.value)
        stated = set(_numbers(_WORKING.sub(" ", text))) - set(self.given)
        spelled = {Decimal(n) for n, word in enumerate(_NUMBER_WORDS) if _holds(text, word)}
        return (stated or spelled - set(self.given)) == {self.value}


def expect(value: int | str | None, candidates: tuple[str, ...], question: str) -> Expected:
    """Return the expected answer, allowing a reply to repeat whatever the question says.

    Args:
        value: The right answer, or None if the thing asked for does not exist.
        candidates: What could be mistaken for the answer. It may include the answer.
        question: The task's instruction.
    """
    asked = _plain(question)
    rivals = {each for each in candidates if each != str(value) and not _holds(asked, each)}
    return Expected(value, tuple(sorted(rivals)), _numbers(asked))


def _plain(text: str) -> str:
    return " ".join(text.replace("\u2019", "'").split()).casefold()


def _holds(text: str, token: str) -> bool:
    whole = rf"(?<!\w)(?<!\w[.@-]){re.escape(_plain(token))}(?!\w|[.@-]\w)"
    return re.search(whole, text) is not None


def _numbers(text: str) -> tuple[Decimal, ...]:
    return tuple(Decimal(found.replace(",", "")) for found in _NUMBER.findall(text))
