"""The options that may follow a suite's name, as in `small-dev:count=20,seed=7`."""

import re
from collections.abc import Sequence

from editact.core.errors import InputError

_OPTION = re.compile(r"\s*([a-z]+)\s*=\s*([0-9]{1,18})\s*")


def read_options(suite: str, written: str, known: Sequence[str]) -> dict[str, int]:
    """Read the options of a suite.

    Args:
        suite: Its name or path.
        written: What follows the colon, which may be nothing.
        known: The options that it takes.

    Raises:
        InputError: If an option is unknown, repeated or not a whole number.
    """
    options: dict[str, int] = {}
    for option in written.lower().split(",") if written else ():
        found = _OPTION.fullmatch(option)
        if not found or found[1] not in known or found[1] in options:
            raise InputError(
                f"{suite}:{written}: cannot use {option!r}; the options are "
                f"{', '.join(known[:-1])} and {known[-1]}, each once and a whole number, "
                f"as in {suite}:{known[0]}=20,{known[-1]}=7"
            )
        options[found[1]] = int(found[2])
    return options
