"""A scripted OpenAI-compatible server, for testing an agent's wiring without a model."""

from editact.testing.replies import Raw, call, say, verdict
from editact.testing.server import Received, ScriptedServer

__all__ = ["Raw", "Received", "ScriptedServer", "call", "say", "verdict"]
