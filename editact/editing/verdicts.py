"""Reading a verdict from a model's reply."""

import re

from editact.core.decisions import LABELS, Verdict
from editact.core.messages import Message

MAX_REASON_CHARACTERS = 2000

_TAG = re.compile(r"<action_type>([^<]{0,40})</action_type>", re.IGNORECASE)


def read_verdict(reply: Message) -> Verdict | None:
    """Read the label from the content, never from the thinking. Tags that disagree give none."""
    given = {found.strip(" \t\r\n*`\"'.").lower() for found in _TAG.findall(reply.text)}
    label = next((label for label in LABELS if given == {label}), None)
    if label is None:
        return None
    reason = _TAG.sub("", reply.text).strip() or reply.reasoning.strip()
    return Verdict(label=label, reason=reason[-MAX_REASON_CHARACTERS:])
