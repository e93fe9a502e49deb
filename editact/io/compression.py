"""The standard library's modules for zstd, which it has had since Python 3.14."""

import sys
import zlib

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

__all__ = ["READ_ERRORS", "zipfile", "zstd"]

# What reading a file that may be compressed can raise.
READ_ERRORS = (OSError, EOFError, zlib.error, zstd.ZstdError, zipfile.BadZipFile)
