"""The options that may follow a suite's name, as in `small-dev:count=20,seed=7`."""

import re
from collections.abc import Sequence

from editact.core.errors import InputError

_OPTION = re.compile(r"\s*([a-z]+)\s*=\s*([0-9]{1,18})\s*")


def read_options(suite: str, text: str, known: Sequence[str]) -> dict[str, int]:
    """Parse the text after the colon into whole numbers by name, or raise `InputError`."""
    options: dict[str, int] = {}
    for option in text.lower().split(",") if text else ():
        found = _OPTION.fullmatch(option)
        if not found or found[1] not in known or found[1] in options:
            raise InputError(
                f"{suite}:{text}: cannot use {option!r}; the options are "
                f"{', '.join(known[:-1])} and {known[-1]}, each once and a whole number, "
                f"as in {suite}:{known[0]}=20,{known[-1]}=7"
            )
        options[found[1]] = int(found[2])
    return options
