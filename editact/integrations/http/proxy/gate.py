"""Whose requests the proxies of `editact exec` take, and where each one goes."""

import hmac
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from editact.apis.base import api_keys
from editact.core.progress import warn_once
from editact.integrations.http.access import RefusalError
from editact.integrations.http.proxy import agents
from editact.integrations.http.proxy.forward import Destination, Request
from editact.integrations.http.routes import conversation_in


@dataclass
class Gate:
    """Admits the agent by a secret in its address, and tells it from the programs that it starts.

    Attributes:
        name: The agent's, if it is a known one.
        has_upstream: Whether the user named the server.
        prefix: The secret, with which each path begins.
        is_prefix_public: Whether the secret is on a command line, which any user can read.
        on_session: Is called with the id of the session of each request that is reviewed.
    """

    name: str
    has_upstream: bool
    prefix: str
    is_prefix_public: bool
    on_session: Callable[[str], None]
    _agents: list[psutil.Process] = field(default_factory=list)

    def admit(self, url: str, is_default: bool, request: Request) -> Destination | None:
        """Check a request to the proxy for `url`, and say where it goes if not to the upstream."""
        path, length = request.path, len(self.prefix)
        if not hmac.compare_digest(path[:length].encode(errors="replace"), self.prefix.encode()):
            raise RefusalError(401, "this proxy serves only the agent that it was started for")
        request.path = path[length:]
        sender = self._process_at(request.client)
        if sender is None and self.is_prefix_public:
            raise RefusalError(401, "this proxy serves only the agent that it was started for")
        if sender and self._is_started_by_agent(sender):
            return _own_destination(url, is_default, request)
        if request.api:
            self._agents += [sender] if sender and sender not in self._agents else []
            if session := conversation_in(request.headers):
                self.on_session(session)
        is_free = is_default and self.name == "codex" and not self.has_upstream
        if is_free and "chatgpt-account-id" in request.headers:  # Codex's login picks its server.
            return Destination(agents.CHATGPT_URL, is_reviewed=True)
        return None

    def _process_at(self, address: Sequence[object]) -> psutil.Process | None:
        """Find the descendant of this process that has a connection from an address."""

        def is_there(process: psutil.Process) -> bool:
            with suppress(psutil.Error):
                return any(each.laddr == tuple(address) for each in process.net_connections("tcp"))
            return False

        known = next(filter(is_there, self._agents[-1:]), None)
        return known or next(filter(is_there, psutil.Process().children(recursive=True)), None)

    def _is_started_by_agent(self, sender: psutil.Process) -> bool:
        """Whether an ancestor has asked for a turn, and this is no worker or restart of its own."""
        with suppress(psutil.Error):
            words = sender.cmdline()
            if any(self.name in Path(word).parts for word in words[:2]):
                return False
            for parent in (each for each in sender.parents() if each in self._agents):
                return words != parent.cmdline() and "multiprocessing" not in " ".join(words)
        return False


def _own_destination(url: str, is_default: bool, request: Request) -> Destination:
    """A program that inherited no address might have had its own, with a key that is not ours."""
    if is_default and set(api_keys(request.headers)).isdisjoint(os.environ.values()):
        raise RefusalError(
            403,
            "a program that the agent started took the proxy's address from its environment, so "
            "its own is not known; have it load its .env with override, or set its base URL",
        )
    warn_once("requests of a program that the agent started were passed on, and not reviewed")
    return Destination(url, is_reviewed=False)
