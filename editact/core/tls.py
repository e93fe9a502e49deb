"""The TLS context that HTTP clients share, since reading the trusted certificates is slow."""

import functools
import os
import ssl

import httpx2


def tls_context() -> ssl.SSLContext:
    """Return httpx's default context, for the certificates that the environment names now."""
    return _context_for(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.lru_cache(maxsize=1)
def _context_for(_file: str | None, _folder: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()
