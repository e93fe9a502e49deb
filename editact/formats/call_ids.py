"""Ids for the calls that EditAct writes, in the format that the actor's server requires."""

import re
import secrets
import string
from collections.abc import Sequence

from editact.core.messages import Message

_MISTRAL = re.compile(r"[A-Za-z0-9]{9}")
_KIMI = re.compile(r"functions\.[^:]+:\d+")


def new_call_id(
    name: str, history: Sequence[Message], seen: str, style: str, place: int = 0
) -> str:
    """Make the id of the next turn's call number `place`. Style `auto` imitates the id `seen`."""
    if style == "kimi" or (style == "auto" and _KIMI.fullmatch(seen)):
        earlier = sum(len(message.calls) for message in history)
        return f"functions.{name}:{earlier + place}"
    letters = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    if style == "mistral" or (style == "auto" and _MISTRAL.fullmatch(seen)):
        return letters
    return f"toolu_{letters}" if seen.startswith("toolu_") else f"call_{letters}"
