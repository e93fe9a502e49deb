"""Text from users, models and tools, made safe to print."""

import re

from editact.core.messages import ToolCall
from editact.io.redaction import redact

# Controls that move the cursor or start an escape, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape terminal control characters, and redact API keys."""
    text = redact(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(text: str, max_lines: int, max_characters: int) -> str:
    """Keep the start of a text, and say how much more there is."""
    text = text.strip("\n")
    kept = "\n".join(text[:max_characters].split("\n")[:max_lines])
    return kept if kept == text else f"{kept}\n... {len(text) - len(kept):,} more characters"


def call_line(call: ToolCall) -> str:
    """Format a call on one line, a shell command as `$ COMMAND`."""
    values = call.values or {}
    if call.name in ("execute_bash", "bash") and "command" in values:
        return f"$ {values['command']}"
    return f"{call.name} {call.arguments}"


def plural(count: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
