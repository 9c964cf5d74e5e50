"""What the library knows nothing of, and ranks must agree on: shapes, and types such as bool."""

import hashlib
import math
from collections.abc import Sequence

_LONGEST_SHOWN = 120


def is_flat(shape: Sequence[int]) -> bool:
    """One element, or none, lies the same way in any shape."""
    return len(shape) < 2 or math.prod(shape) < 2


def fits(shape: Sequence[int], buffer: Sequence[int]) -> bool:
    """Whether a buffer with as many elements may take an array."""
    return is_flat(shape) or is_flat(buffer) or tuple(shape) == tuple(buffer)


def describe(type_name: str, shape: Sequence[int]) -> str:
    return f"{type_name}{[math.prod(shape)] if is_flat(shape) else list(shape)}"


def shorten(description: str) -> str:
    """So that two of them fit an error message, and still differ."""
    if len(description) <= _LONGEST_SHOWN and description.isascii():
        return description
    digest = hashlib.blake2b(description.encode(), digest_size=8).hexdigest()
    return f"{description!a:.{_LONGEST_SHOWN}}... ({digest})"
