"""Has the ranks compare what the library knows nothing of: shapes, and types such as bool.

The library compares the lengths of a call before it begins. So an empty sparse call, whose length
is a digest, goes just ahead of the real one. It moves no data, and nobody waits for it. A flat
array of one of the library's types needs none, and if only some ranks make one, that shows too.
"""

import hashlib
import math
import re
from collections.abc import Sequence

from ._structs import CallOptions

_LEAST_DIGEST, _MOST_REMEMBERED, _LONGEST_SHOWN = 2**31, 4096, 300
_DISAGREEMENT = re.compile(
    r"the ranks disagree on the (?P<aspect>collective|length) of their call(?P<tag>.*): "
    r"rank (\d+) has ([\w ]+), and rank (\d+) has ([\w ]+)$"
)


def is_flat(shape: Sequence[int]) -> bool:
    """One element, or none, lies the same way in any shape."""
    return len(shape) < 2 or math.prod(shape) < 2


def fits(shape: Sequence[int], buffer: Sequence[int]) -> bool:
    """Whether a buffer with as many elements may take an array."""
    return is_flat(shape) or is_flat(buffer) or tuple(shape) == tuple(buffer)


def describe(type_name: str, shape: Sequence[int]) -> str:
    return f"{type_name}{[math.prod(shape)] if is_flat(shape) else list(shape)}"


class Shapes:
    def __init__(self) -> None:
        self._described: dict[int, str] = {}  # By digest, for error messages.

    def call_for(self, description: str) -> CallOptions:
        digest = hashlib.blake2b(description.encode(), digest_size=4).digest()
        length = _LEAST_DIGEST | int.from_bytes(digest, "little")
        if len(self._described) >= _MOST_REMEMBERED:
            self._described = {}
        self._described[length] = description[:_LONGEST_SHOWN]
        return CallOptions(count=length)

    def explain(self, message: str) -> str:
        """Rewords an error of the library's that is about such a call."""
        if not (found := _DISAGREEMENT.search(message)):
            return message
        aspect, tag, first, firsts, second, seconds = found.groups()
        if aspect == "length" and min(int(firsts), int(seconds)) >= _LEAST_DIGEST:
            known = [self._described.get(int(each), "another") for each in (firsts, seconds)]
            rest = f"shape or type of their call{tag}: rank {first} has {known[0]}, and rank "
            rest += f"{second} has {known[1]}"
        elif "sparse allreduce" in (firsts, seconds):
            rank, call, other = (
                (second, seconds, first)
                if firsts == "sparse allreduce"
                else (first, firsts, second)
            )
            call += "" if call == "barrier" else " of a flat array of numbers"
            rest = f"collective, shape or type of their call{tag}: rank {rank} has {call}, and "
            rest += f"rank {other} does not"
        else:
            return message
        return f"{message[: found.start()]}the ranks disagree on the {rest}"
