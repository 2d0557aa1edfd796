"""Hashes and random streams that depend only on the names given to them."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """Hash JSON values to 16 hexadecimal digits, alike in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """Turn JSON values into a 32-bit seed."""
    return int(digest(*parts)[:8], 16)


def generator(*parts: object) -> np.random.Generator:
    """Open the random stream that these JSON values name."""
    return np.random.default_rng(int(digest(*parts), 16))
