"""Native memory, as Python's."""

import ctypes

# One type for all sizes, since ctypes is slow to make one.
_ANY_SIZE = ctypes.c_char * 2**40


def view(address: int | None, size: int) -> memoryview:
    return memoryview(_ANY_SIZE.from_address(address or 0)).cast("B")[:size]
