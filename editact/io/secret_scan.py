"""Masking likely secrets in text that leaves the machine, such as training rows.

detect-secrets knows the providers' key formats, the names that suggest a secret, and the values
that are only placeholders. Its own scanner reports lines of files, and this replaces spans of text.
"""

import functools
import re
from collections.abc import Iterator

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters import heuristic
from detect_secrets.plugins import keyword
from detect_secrets.plugins.base import RegexBasedDetector

from editact.io.redaction import MASK, MIN_KEY_LENGTH, redact

# A longer line is data, such as a minified script. It is searched in overlapping pieces, because
# some of the library's patterns take time that grows with the square of a line's length.
PIECE_CHARACTERS, OVERLAP_CHARACTERS = 2000, 500
# The library's patterns for these match a key's first line alone, or any text in a URL.
_REPLACED_DETECTORS = ("Private Key", "Basic Auth Credentials")
_NAME = re.compile(
    rf"(?:{'|'.join(keyword.DENYLIST)}|access_?key|(?-i:_KEY\b)|bearer)", re.IGNORECASE
)
_VALUE = re.compile(
    r"\w{0,30}(?:\\?[\"']\]?)?[ \t]{0,20}(?::=?|=>?|(?<=[Bb]earer ))[ \t]{0,20}(?P<quote>\\?[\"'])?"
    r"(?P<secret>[\w/+=.~@!#%^*$-]{6,500}+)(?![(\[{])"
)
# On a line of a shell script or an env file, even a plain word is the secret itself.
_IN_AN_ENVIRONMENT = re.compile(
    r"^(?:export )?[A-Z_0-9]{0,60}(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD)=[\"']?"
    r"(?P<secret>[\w+=@!#%^*-][\w/+=.~@!#%^*-]{7,500}+)[\"']?\r?$",
    re.MULTILINE,
)
_IN_A_URL = re.compile(r"://[^\s:/@]{0,200}:(?P<secret>[^\s/@]{1,200})@")
_PRIVATE_KEY = re.compile(
    r"(?<=PRIVATE KEY-----)(?P<secret>(?:\s|\\[rn]|[A-Z][\w-]{3,12}: [\w,-]+)*+"
    r"(?=[A-Za-z0-9+/]{16}|(?:[A-Za-z0-9+/=]+\r?\n)++-----END)(?:[A-Za-z0-9+/=]|\s|\\[rn])++)"
)
_AN_EXAMPLE = re.compile(r".{1,3}|(?:my|your)?_?(?:pass(?:\W\w*)?|passwo?r?d|token)", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SNAKE_CASE = re.compile(r"_*[A-Za-z]+\d{0,3}(?:_[A-Za-z]+\d{0,3})+")
_REFERENCE = re.compile(r"[$%{<*]|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\Z")


@functools.lru_cache(4096)  # Each of a run's judge rows repeats its history.
def _scrubbed(text: str) -> str:
    pieces, position = [], 0
    for start, end in sorted(secret_spans(text)):
        pieces += [text[position:start], MASK] if start >= position else []
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def scrub(text: str) -> str:
    """Apply `redact`, and also mask other keys, secret-named values and passwords in URLs."""
    return _scrubbed(redact(text))


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each likely secret."""
    yield from (found.span("secret") for found in _PRIVATE_KEY.finditer(text))
    for found in _IN_A_URL.finditer(text):
        if not (_is_placeholder(found["secret"]) or _AN_EXAMPLE.fullmatch(found["secret"])):
            yield found.span("secret")
    for found in _IN_AN_ENVIRONMENT.finditer(text):
        if not (_is_placeholder(found["secret"]) or _SNAKE_CASE.fullmatch(found["secret"])):
            yield found.span("secret")
    for name in _NAME.finditer(text):
        value = _VALUE.match(text, name.end() + (text[name.end() : name.end() + 1] == " "))
        if value and _is_secret(value["secret"], name[0]):
            yield value.span("secret")
    for run in re.finditer(r"\S{16,}", text):
        for start in range(run.start(), run.end(), PIECE_CHARACTERS - OVERLAP_CHARACTERS):
            yield from _known_formats(text, start, min(start + PIECE_CHARACTERS, run.end()))


def _known_formats(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A pattern's match may take in a name before the key, and the characters around it."""
    piece = text[start:end]
    for detector in _detectors() if re.search(r"\d", piece) else ():
        found = (each for pattern in detector.denylist for each in pattern.finditer(piece))
        for match in found if any(detector.analyze_string(piece)) else ():
            if key := re.search(r"\w[\w./+-]{15,}=*(?=\W*$)", match[0]):
                yield start + match.start() + key.start(), start + match.start() + key.end()


@functools.cache
def _detectors() -> list[RegexBasedDetector]:
    kinds = get_mapping_from_secret_type_to_class().items()
    return [
        kind()
        for name, kind in kinds
        if issubclass(kind, RegexBasedDetector) and name not in _REPLACED_DETECTORS
    ]


def _is_placeholder(value: str) -> bool:
    return bool(_REFERENCE.match(value)) or heuristic.is_templated_secret(value)


def _is_secret(value: str, name: str) -> bool:
    """A name in code is words. A key is not, and a password mixes letters with something else."""
    if (
        len(value) < MIN_KEY_LENGTH - 1
        or _is_placeholder(value)
        or value.startswith(("/", "./", "~/"))
    ):
        return False
    if heuristic.is_sequential_string(value) or heuristic.is_not_alphanumeric_string(value):
        return False
    words = _WORD.findall(value)
    if len(words) > 3 and sum(map(len, words)) / len(words) < 3:
        return True
    if _SNAKE_CASE.fullmatch(value):
        return False
    is_password = re.search("pass|pwd|secret", name, re.IGNORECASE)
    return bool(re.search(r"[\d!@#%^*]" if is_password else r"^(?=.*\d).{16}", value))
