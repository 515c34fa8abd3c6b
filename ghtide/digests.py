"""Short hashes, for cache keys and file names."""

from hashlib import sha256


def digest(*parts: object) -> str:
    """Returns 16 hex digits that identify these values by their `repr`."""
    return sha256(repr(parts).encode()).hexdigest()[:16]
