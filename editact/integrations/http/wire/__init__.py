"""The three HTTP protocols, each translated to and from OpenAI chat dicts."""

from editact.integrations.http.wire.anthropic import AnthropicWire
from editact.integrations.http.wire.base import Wire
from editact.integrations.http.wire.chat import ChatWire
from editact.integrations.http.wire.responses import ResponsesWire

WIRES: dict[str, Wire] = {
    wire.route: wire for wire in (ChatWire(), ResponsesWire(), AnthropicWire())
}
