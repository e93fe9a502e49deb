"""Text from users, models and tools: cutting, hashing, and keeping it from posing as markup."""

import hashlib
import html
import re
from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import ne


class Clip:
    """Collects any amount of output in bounded memory."""

    def __init__(self, max_bytes: int) -> None:
        self._half = max_bytes // 2
        self._head, self._tail = b"", b""
        self._size = 0

    def add(self, data: bytes) -> None:
        """Take more output."""
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:][-self._half :])[-self._half :]

    def text(self) -> str:
        """Return what was kept, with bytes that are not text replaced."""
        left_out = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace").replace("\0", "\ufffd")


def clip(text: str, max_bytes: int) -> str:
    """Cut the middle out of a text that is over the size."""
    kept = Clip(max_bytes)
    kept.add(text.encode(errors="replace"))
    return kept.text()


# Servers read these in any text as the structure of the chat, or as a verdict.
_ALWAYS = ("action_type", "think", "tool_call", "tool_response")


class Markup:
    """A prompt's tags. Chat-template tokens such as `<|im_end|>` always count among them."""

    def __init__(self, *tags: str) -> None:
        tag = rf"[ \t]{{0,8}}/?[ \t]{{0,8}}(?:{'|'.join(tags + _ALWAYS)})\b"
        self._opener = re.compile(rf"<(?={tag}|[|\uff5c]\w[^\s<>]{{0,40}}>)", re.IGNORECASE)

    def escaped(self, text: str) -> str:
        """Keep a text from opening or closing any of them."""
        return self._opener.sub("&lt;", text)

    def tagged(self, tag: str, text: str, **attributes: object) -> str:
        """Write a text as a block that nothing in it can close. Empty attributes are left out."""
        shown = "".join(
            f' {name}="{html.escape(str(value))}"' for name, value in attributes.items() if value
        )
        return f"<{tag}{shown}>\n{self.escaped(text)}\n</{tag}>\n"


def digest_of(*texts: str) -> str:
    """Return a hash of the texts that is the same on every machine."""
    digest = hashlib.sha256()
    for text in texts:
        digest.update(text.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()[:16]


def shared_length(
    first: Sequence[object], second: Sequence[object], differ: Callable[..., bool] = ne
) -> int:
    """Count the items up to the first that differs."""
    return next(compress(count(), map(differ, first, second)), min(len(first), len(second)))
