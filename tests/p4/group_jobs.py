"""Groups on a device that runs the program for them, whether it is BMv2 or the model."""

import functools
import random
from array import array
from fractions import Fraction

BLOCK = 256
WRAPPING = ("--type", "u32", "--wrap")
WRAPPED_A_CHUNK = 28  # The check has the other 4 words.
CODES = dict(zip(["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"], "bBhHiIqQ", strict=True))


def integers(name, ranks, count, seed=1):
    """The first elements carry as far as they can."""
    draw, size = random.Random(seed), array(CODES[name]).itemsize
    edge = b"\xff" * size * 2
    return [array(CODES[name], edge + draw.randbytes((count - 2) * size)) for _ in range(ranks)]


def wrapped_sum(inputs):
    size = inputs[0].itemsize
    sums = (sum(column) % 256**size for column in zip(*inputs, strict=True))
    return array(inputs[0].typecode, b"".join(each.to_bytes(size, "little") for each in sums))


def check_integers(reduce, ranks, count):
    """`reduce` gives the result that all ranks had, and the backend that made it."""
    for name in CODES:
        inputs = integers(name, ranks, count)
        if name in ("i8", "u16", "i32", "i64"):
            sums = map(sum, zip(*inputs, strict=True))
            average = array(CODES[name], (int(Fraction(each, ranks)) for each in sums))
            in_switch = name != "i32"  # Whose sums wrap in a word, so that the hosts finish.
            assert reduce(inputs, "--type", name, "--op", "average") == (average, in_switch)
        else:
            assert reduce(inputs, "--type", name, "--wrap") == (wrapped_sum(inputs), True)


def check_floats(reduce, ranks, count):
    draw = random.Random(2)
    inputs = [array("f", (draw.gauss(0, 1) for _ in range(count))) for _ in range(ranks)]
    result, in_switch = reduce(inputs, "--type", "f32", "--fixed-point")
    assert in_switch
    largest = functools.cache(
        lambda at: max(abs(x) for one in inputs for x in one[at : at + BLOCK])
    )
    for i, column in enumerate(zip(*inputs, strict=True)):
        error = abs(Fraction(result[i]) - sum(map(Fraction, column)))
        assert error <= ranks**2 * largest(i - i % BLOCK) / 2**30 + abs(result[i]) / 2**23
    assert reduce(inputs, "--type", "f32", "--op", "max") == (array("f", map(max, *inputs)), False)
