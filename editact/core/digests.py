"""Short hashes of text."""

import hashlib


def digest_of(*texts: str) -> str:
    """Return a hash of the texts that is the same on every machine."""
    digest = hashlib.sha256()
    for text in texts:
        digest.update(text.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()[:16]
