"""Short names for content."""

import hashlib


def digest_of(*texts: str) -> str:
    """Fingerprint texts, the same way on any machine."""
    digest = hashlib.sha256()
    for text in texts:
        digest.update(text.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()[:16]
