"""Who may use one of EditAct's servers: the token's holder, or else the same user's programs."""

import base64
import functools
import hmac
import ipaddress
import logging
import os
import socket
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from weakref import WeakSet

from editact.core.errors import InputError
from editact.io.redaction import remember_key

if TYPE_CHECKING:  # `exec` listens before the server's libraries have loaded.
    from asyncio import BaseTransport

    from aiohttp.web import BaseRequest

TOKEN_VARIABLE, TOKEN_HEADER = "EDITACT_TOKEN", "X-EditAct-Token"
BACKLOG = 2048
_LOCAL_SUFFIXES = (".localhost", ".internal")
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20

# The open connections that were found to be no other user's.
_own_connections: "WeakSet[BaseTransport]" = WeakSet()


def _is_about_valid_http(record: logging.LogRecord) -> bool:
    """The error for a malformed request quotes a header, which may hold a key."""
    from aiohttp.http import HttpProcessingError

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_server_log = logging.getLogger("aiohttp.server.editact")
_server_log.addFilter(_is_about_valid_http)
# For aiohttp, whose own limit on a header is too low for some tokens and cookies.
SERVER_OPTIONS: dict[str, Any] = {
    "max_line_size": 2**16,
    "max_field_size": 2**16,
    "access_log": None,
    "logger": _server_log,
}


class RefusalError(Exception):
    """An error with which the server itself answers a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def token_in_environment() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    remember_key(token)
    return token


def authorize(request: "BaseRequest", token: str, *, as_password: bool = False) -> None:
    """Raise `RefusalError` unless a request may be served.

    With `as_password`, the token may be the password of HTTP Basic, which a browser asks for. A
    browser then sends it for any site, so other sites' requests are refused as with no token.
    """
    headers, connection = request.headers, request.transport
    if not token and connection not in _own_connections:
        if connection is None or _is_another_user(connection):
            raise RefusalError(403, f"this server is another user's, who can set {TOKEN_VARIABLE}")
        _own_connections.add(connection)
    if token:
        sent = [headers.get(TOKEN_HEADER, "").encode(errors="surrogateescape")]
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
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
        # Its connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def url_of(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _is_another_user(connection: "BaseTransport") -> bool:
    """Ask Linux who owns the client's socket, as `ss` does. Root counts as no other user."""
    with suppress(AttributeError, LookupError, TypeError, ValueError, OSError, struct.error):
        client, port, *_ = connection.get_extra_info("peername")
        server, own_port, *_ = connection.get_extra_info("sockname")
        ends = [ipaddress.ip_address(each).packed for each in (client, server)]
        family = socket.AF_INET if len(ends[0]) == 4 else socket.AF_INET6
        query = struct.pack("=BBxxi", family, socket.IPPROTO_TCP, -1)
        query += struct.pack("!HH16s16sIq", port, own_port, *ends, 0, -1)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHH8x", 16 + len(query), _SOCK_DIAG_BY_FAMILY, 1) + query)
            kind, user, inode = struct.unpack_from("=4xH74xII", kernel.recv(4096))
        # A socket that its program has closed has no inode, and no owner.
        return kind == _SOCK_DIAG_BY_FAMILY and not (inode and user in (0, os.geteuid()))
    return False


def _password_in(headers: Mapping[str, str]) -> bytes:
    scheme, _, encoded = headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        return base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    return b""


@functools.lru_cache(16)
def _is_local_name(host: str) -> bool:
    """Whether no web site can own this name, and so point it at loopback (DNS rebinding)."""
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        return "." not in name or name.endswith(_LOCAL_SUFFIXES) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
