"""Writing counts, costs and calls, and making text from others safe to print.

Every command imports this as it starts, so it loads no library.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from editact.io.redaction import redact

if TYPE_CHECKING:
    from editact.core.messages import ToolCall

# Controls that move the cursor or start an escape, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MAX_CAUSE_CHARACTERS = 400


def printable(text: str) -> str:
    """Escape terminal control characters, and redact API keys."""
    text = redact(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_lines(*lines: str) -> None:
    """Print lines that may hold text from users, models or tools."""
    print(*map(printable, lines), sep="\n")


def shortened(text: str, max_lines: int, max_characters: int) -> str:
    """Keep the start of a text, and say how much more there is."""
    text = text.strip("\n")
    kept = "\n".join(text[:max_characters].split("\n")[:max_lines])
    return kept if kept == text else f"{kept}\n... {len(text) - len(kept):,} more characters"


def call_line(call: "ToolCall") -> str:
    """Format a call on one line, a shell command as `$ COMMAND`."""
    values = call.values or {}
    if call.name in ("execute_bash", "bash") and "command" in values:
        return f"$ {values['command']}"
    return f"{call.name} {call.arguments}"


def plural(count: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(cost_usd: float | None, digits: int = 4) -> str:
    """Write a cost, or say that it has no price."""
    return "no price" if cost_usd is None else f"${cost_usd:,.{digits}f}"


def heading(key: str) -> str:
    """Write a figure's key as a table's heading."""
    return key.replace("_", " ").capitalize()


def commonest(causes: Iterable[str | None], most: int) -> list[str]:
    """Count each of the commonest causes on a line, and the rest on one. Empty ones are ignored."""
    counted = Counter(filter(None, causes)).most_common()
    lines = [f"{count:,} x {cause:.{MAX_CAUSE_CHARACTERS}}" for cause, count in counted[:most]]
    return lines + the_rest(counted[most:])


def the_rest(counted: Sequence[tuple[str, int]]) -> list[str]:
    """Write a line on the causes that were cut from a list, if any were."""
    total, causes = sum(count for _, count in counted), plural(len(counted), "other cause")
    return [f"... and {total:,} more, with {causes}"] if counted else []


def stopped_early(why: str | None) -> list[str]:
    """Write a line on why a batch stopped early, if it did."""
    return [f"Stopped early, since {why}. The same command resumes."] if why else []
