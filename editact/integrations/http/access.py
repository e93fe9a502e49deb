"""Who may use one of EditAct's servers: the token's holder, or else programs on this machine."""

import base64
import hmac
import ipaddress
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from editact.core.errors import InputError
from editact.io.redaction import remember_key

TOKEN_VARIABLE, TOKEN_HEADER = "EDITACT_TOKEN", "X-EditAct-Token"
_LOCAL_SUFFIXES = (".localhost", ".internal")


class RefusalError(Exception):
    """An error with which the server itself answers a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def token_in_environment() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    remember_key(token)
    return token


def authorize(headers: Mapping[str, str], token: str, *, as_password: bool = False) -> None:
    """Raise `RefusalError` unless a request may be served.

    With `as_password`, the token may be the password of HTTP Basic, which a browser asks for. A
    browser then sends it for any site, so other sites' requests are refused as with no token.
    """
    if token:
        sent = [headers.get(TOKEN_HEADER.lower(), "").encode("latin-1")]
        sent += [_password_in(headers)] * as_password
        if not any(hmac.compare_digest(each, token.encode()) for each in sent):
            raise RefusalError(401, f"send the proxy's token in the header {TOKEN_HEADER}")
    host, origin = headers.get("host", ""), headers.get("origin")
    if not token and not _is_local_name(host):
        raise RefusalError(403, f"set {TOKEN_VARIABLE} to serve under the name {host!r:.100}")
    is_own = origin is None or origin.partition("://")[2] == host
    if not (is_own or (token and not as_password)):
        raise RefusalError(403, "a page of another site may not use this server")


def listen(host: str, port: int, token: str) -> socket.socket:
    """Open a listening socket, which may be open to other machines only with a token."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4 first.
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"{host} is open to other machines: set {TOKEN_VARIABLE} to a secret, which "
                f"clients send in the header {TOKEN_HEADER}"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def url_of(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _password_in(headers: Mapping[str, str]) -> bytes:
    scheme, _, encoded = headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        return base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    return b""


def _is_local_name(host: str) -> bool:
    """Whether no web site can own this name, and so point it at loopback (DNS rebinding)."""
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        return "." not in name or name.endswith(_LOCAL_SUFFIXES) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
