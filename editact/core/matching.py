"""How far an answer matches a reference, with no model."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

Scores = dict[str, float]

_ARTICLES = {"a", "an", "the"}
_ASCII_MARKS = str.maketrans("", "", string.punctuation)
_IDLE_MARK = re.compile(
    r"""[!?"'`*()\[\]{};\u2018-\u201f\u3002]|[.,:](?!\d)|(?<=\d),(?=\d{3}\b)|(?<=[^\W\d])-(?=\w)"""
)
_CLOSED = (["yes"], ["no"], ["noanswer"])


def matched(answer: str, references: Sequence[str], as_hotpotqa: bool = False) -> Scores:
    """Return exact match and word F1, each against the reference that suits it best."""
    given, *expected = (_words(each, as_hotpotqa) for each in (answer, *references))
    return {
        "match": float(bool(given) and given in expected),
        "f1": max(_word_f1(given, each) for each in expected),
    }


def _words(text: str, as_hotpotqa: bool) -> list[str]:
    """HotpotQA drops all ASCII punctuation, and so takes -5 for 5, and C# for C++."""
    plain = text.lower() if as_hotpotqa else unicodedata.normalize("NFKC", text).casefold()
    words = (plain.translate(_ASCII_MARKS) if as_hotpotqa else _IDLE_MARK.sub("", plain)).split()
    return [word for word in words if word not in _ARTICLES] or words or plain.split()


def _word_f1(given: list[str], expected: list[str]) -> float:
    if given != expected and (given in _CLOSED or expected in _CLOSED):
        return 0
    shared = (Counter(given) & Counter(expected)).total()
    return f1(shared, len(given), len(expected))


def f1(right: int, given: int, expected: int) -> float:
    """Return the F1 of so many right items, among those given and those expected."""
    return 2 * right / (given + expected) if right else 0.0
