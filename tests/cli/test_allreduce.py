"""`ask allreduce`, against Python's own arithmetic."""

import json
import os
import random
import struct
from array import array
from pathlib import Path

import pytest
from harness import address_of, ask, assert_refused, finish, output

LISTEN = ["--listen", "127.0.0.1:0"]


def rank_of(rank, ranks, *options):
    return ["allreduce", "--group", "g", "--rank", rank, "--ranks", ranks, *options]


def run_ranks(start, inputs, *options, env=None):
    """Each rank reads a file, and prints its result."""
    processes = []
    for rank, data in enumerate(inputs):
        Path(f"in{rank}").write_bytes(bytes(data))
        own = [*options, "--stats", f"stats{rank}", f"in{rank}", "-"]
        processes.append(start(*rank_of(rank, len(inputs), *own), env=env))
    return [finish(process) for process in processes]


@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_sums_wrap_if_asked(start, backend):
    draw = random.Random(1)
    inputs = [array("i", draw.randbytes(400_000)) for _ in range(3)]
    switch = address_of(start("switch", *LISTEN, "--backend", backend))
    finished = run_ranks(start, inputs, "--type", "i32", "--wrap", env={"ASK_SWITCH": switch})
    expected = array("I", (sum(column) % 2**32 for column in zip(*inputs, strict=True)))
    assert [output(each) for each in finished] == [expected.tobytes()] * 3
    assert json.loads(Path("stats1").read_text())["backend"] == backend


@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_an_overflow_is_an_error_and_an_average_that_fits_is_none(start, backend):
    env = {"ASK_SWITCH": address_of(start("switch", *LISTEN, "--backend", backend))}
    integers, floats = array("i", [5, 2_000_000_000]), array("f", [5, 3e38])
    for name, data in [("i32", integers), ("f32", floats)]:
        finished = run_ranks(start, [data] * 2, "--type", name, "--op", "average", env=env)
        assert [output(each) for each in finished] == [data.tobytes()] * 2
    for op in ("sum", "product"):
        for each in run_ranks(start, [integers] * 2, "--type", "i32", "--op", op, env=env):
            assert (each.returncode, each.stdout) == (1, b"")
            assert f"the {op} at index 1 does not fit i32" in each.stderr.decode()


def test_runs_of_one_name_keep_apart(start):
    switch = address_of(start("switch", *LISTEN))
    ranks = []
    for run, rank, value in [("a", 0, 1), ("b", 1, 200), ("b", 0, 100), ("a", 1, 2)]:
        Path(f"in{value}").write_bytes(struct.pack("<i", value))
        options = ["--run", run, "--switch", switch, "--type", "i32", f"in{value}", "-"]
        ranks.append(start(*rank_of(rank, 2, *options)))
    sums = [struct.unpack("<i", output(finish(rank)))[0] for rank in ranks]
    assert sums == [3, 300, 300, 3]


def test_an_array_may_begin_like_any_other_file():
    data = b"\x1f\x8b\x08\0"
    assert output(ask(*rank_of(0, 1, "--type", "u8", "-", "-"), data=data)) == data


def test_fixed_point_scales_each_block_by_its_largest_element(start):
    data = array("d", [2**40, 1, *[0] * 254, 2**-40])
    switch = address_of(start("switch", *LISTEN))
    options = ["--type", "f64", "--fixed-point", "--switch", switch]
    expected = array("d", [2**41, *[0] * 255, 2**-39]).tobytes()
    assert [output(each) for each in run_ranks(start, [data] * 2, *options)] == [expected] * 2


def test_rank_0_hosts_the_switch_and_files_may_be_the_same(start):
    for rank, values in enumerate([(1.0, 65504.0), (2.0, 65504.0)]):
        Path(f"array{rank}").write_bytes(struct.pack("<2e", *values))
    options = ["--type", "f16", "--op", "average", "--backend", "softswitch", "--root"]
    first = start(*rank_of(0, 2, *options, "127.0.0.1:0", "array0", "array0"))
    output(ask(*rank_of(1, 2, *options, address_of(first), "array1", "array1")))
    output(finish(first))
    for rank in range(2):
        assert struct.unpack("<2e", Path(f"array{rank}").read_bytes()) == (1.5, 65504.0)


@pytest.mark.parametrize("data", [b"", struct.pack("<2d", -0.0, 3.5)])
def test_a_group_of_one_needs_no_address(data):
    assert output(ask(*rank_of(0, 1, "--type", "f64", "-", "-"), data=data)) == data


def test_a_kernel_runs_in_the_switch(start):
    switch = address_of(start("switch", *LISTEN, "--kernels", os.environ["ARGMAX"], "--threads", 2))
    inputs = [struct.pack("<fIfI", 1, 10, 5, 10), struct.pack("<fIfI", 2, 11, 4, 11)]
    options = ["--switch", switch, "--kernel", "argmax", "--element-size", 8]
    for finished in run_ranks(start, inputs, *options):
        assert struct.unpack("<fIfI", output(finished)) == (2, 11, 5, 10)


def test_lengths_that_differ_are_named_by_all(start):
    switch = address_of(start("switch", *LISTEN))
    for finished in run_ranks(start, [bytes(8), bytes(12)], "--switch", switch, "--type", "f32"):
        assert_refused(finished, "length", "rank 0 has 2", "rank 1 has 3")


@pytest.mark.parametrize(
    ("arguments", "data", "cause"),
    [
        (rank_of(0, 1, "--type", "f32", "-", "out"), bytes(6), "6 bytes"),
        (rank_of(0, 1, "--type", "f32", "-", "out"), b"\x93NUMPY\x01\x00", "NumPy"),
        (rank_of(0, 1, "--type", "f32", "absent", "out"), b"", "cannot read absent"),
        (rank_of(0, 1, "--type", "f32", ".", "out"), b"", "Is a directory"),
        (rank_of(0, 1, "--type", "f32", "-", "/dev/full"), bytes(4), "No space left"),
        (rank_of(0, 1, "--type", "f32", "--op", "xor", "-", "out"), b"", "needs integers"),
        (rank_of(0, 1, "--type", "f8", "-", "out"), b"", "--type takes"),
        (rank_of(0, 1, "-", "out"), b"", "--type"),
        (rank_of(0, 1, "--type", "u8", "-"), b"", "IN and OUT"),
        (rank_of(1, 1, "--type", "u8", "-", "out"), b"", "the rank is 1"),
        (rank_of(0, 2, "--type", "u8", "-", "out"), b"", "--root or --switch"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(arguments, data, cause):
    assert_refused(ask(*arguments, data=data), cause)
    assert not Path("out").exists()
