"""Reading and decompressing a request's body, within a size limit."""

import gzip
import io
import zlib
from collections.abc import Callable

import zstandard
from starlette.requests import Request

from editact.integrations.http.access import RefusalError

# Anthropic takes 32 MB and OpenAI 50 MB. It holds both before and after decoding.
MAX_BODY_BYTES = 64 * 2**20


# Each takes the body, and the most bytes to return.
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, _: body,
    "gzip": lambda body, limit: gzip.open(io.BytesIO(body)).read(limit),  # noqa: SIM115
    "deflate": lambda body, limit: zlib.decompressobj().decompress(body, limit),
    "zstd": lambda body, limit: (
        zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(limit)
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
        body = _DECODERS[encoding](b"".join(chunks), MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise RefusalError(400, f"the body is not valid {encoding}") from None
    _check_size(len(body))
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = MAX_BODY_BYTES // 2**20
        raise RefusalError(413, f"the body is over the proxy's limit of {limit} MiB")
