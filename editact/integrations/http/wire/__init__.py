"""The HTTP protocols. To add one, subclass `Wire` and list it here."""

from editact.integrations.http.wire.anthropic import AnthropicWire
from editact.integrations.http.wire.base import Wire
from editact.integrations.http.wire.chat import ChatWire
from editact.integrations.http.wire.responses import ResponsesWire

WIRES: dict[str, Wire] = {w.route: w for w in (ChatWire(), ResponsesWire(), AnthropicWire())}
