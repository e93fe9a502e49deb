"""A request's body, read and decoded within a limit."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any

import zstandard
from starlette.requests import Request

# Anthropic takes 32 MB and OpenAI 50 MB. It holds both before and after decoding.
MAX_BODY_BYTES = 64 * 2**20


class RefusalError(Exception):
    """The proxy itself answers with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _reading(opened: Callable[[Any], Any]) -> Callable[[bytes], bytes]:
    return lambda body: bytes(opened(io.BytesIO(body)).read(MAX_BODY_BYTES + 1))


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": _reading(gzip.open),
    "deflate": lambda body: zlib.decompressobj().decompress(body, MAX_BODY_BYTES + 1),
    "zstd": _reading(
        lambda f: zstandard.ZstdDecompressor().stream_reader(f, read_across_frames=True)
    ),
}


async def read_body(request: Request) -> bytes:
    """Return the decoded body, or raise `RefusalError`."""
    _check_size(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        _check_size(size := size + len(chunk))
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in _DECODERS:
        raise RefusalError(415, f"Content-Encoding must be one of {', '.join(_DECODERS)}")
    try:
        body = _DECODERS[encoding](b"".join(chunks))
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise RefusalError(400, f"the body is not valid {encoding}") from None
    _check_size(len(body))
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RefusalError(
            413, f"the body is over the proxy's limit of {MAX_BODY_BYTES // 2**20} MiB"
        )
