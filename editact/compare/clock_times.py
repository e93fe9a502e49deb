"""Removing the clock times and durations that differ between any two runs."""

import hashlib
import io
import re
import tarfile
import zipfile
import zlib

MAX_UNPACKED_BYTES = 8 * 2**20

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: [AP]M)?"
_VARYING = re.compile(
    "|".join(
        (
            rf"\b{_DAY}{_MONTH} +\d\d?,? +{_TIME}",  # ls -l, date, git log
            rf"\b{_DAY}\d\d?[ /-]{_MONTH}[ /-]\d{{4}}[ :]{_TIME}",  # HTTP headers, access logs
            rf"\b\d{{4}}[-/]\d\d[-/]\d\d[T ]{_TIME}",
            r"\b\d\d?:\d\d:\d\d(?:[.,]\d+)?",
            r"\b(?:\d+m)?\d+\.\d+ ?(?:s|secs?|seconds)\b",
            r"\b\d+(?:\.\d+)? ?(?:ms|µs|us|ns)\b",
            r"\b\d+ (?:second|minute)s? ago\b",
            r"(?<= at )0x[0-9a-f]{6,}\b",  # The address in a Python object's repr
        )
    )
)


def without_times(text: str) -> str:
    """Replace each clock time, duration and object address with one mark."""
    return _VARYING.sub("<time>", text)


def digest_without_times(data: bytes) -> str:
    """Hash a file's content, leaving out the times in text and in tar, gzip and zip headers."""
    try:
        if data.startswith(b"\x1f\x8b"):
            unpacker = zlib.decompressobj(wbits=31)
            unpacked = unpacker.decompress(data, MAX_UNPACKED_BYTES)
            data = unpacked if unpacker.eof and not unpacker.unused_data else data
        data = _members(data) or data
    except (zlib.error, tarfile.TarError, zipfile.BadZipFile, OSError, ValueError):
        pass  # A damaged archive is compared as it is.
    text = without_times(data.decode(errors="surrogateescape"))
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def _members(data: bytes) -> bytes | None:
    """List the names and checksums in a tar or zip archive, or return None for other data."""
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            return ascii(sorted((each.filename, each.CRC) for each in zipped.infolist())).encode()
    if data[257:262] != b"ustar":
        return None
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        members = [
            (m.name, m.mode, m.linkname, zlib.crc32(data[m.offset_data : m.offset_data + m.size]))
            for m in archive
        ]
    return ascii(sorted(members)).encode()
