"""Tasks on columns, against Python's own dict."""

import datetime
import operator
import os
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import libask
import numpy as np
import pyarrow as pa
import pytest

COMBINE = {"sum": operator.add, "count": operator.add, "min": min, "max": max}
TEXTS = ["", "a", "a\0b", "a\0c", "é", "\U0001f600" * 3, "x" * 65_535, *map(str, range(300))]


def expected(keys, values, op="sum"):
    totals = {}
    for key, value in zip(keys, [1] * len(keys) if op == "count" else values, strict=True):
        totals[key] = COMBINE[op](totals[key], value) if key in totals else value
    return totals


def as_dict(totals):
    keys, values = (column.tolist() for column in totals)
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, values, strict=True))


def draw(keys, count, seed=1):
    chance = random.Random(seed)
    return chance.choices(keys, k=count), [chance.randint(-(2**40), 2**40) for _ in range(count)]


@pytest.mark.parametrize("backend", ["auto", "softswitch"])
@pytest.mark.parametrize("op", COMBINE)
def test_each_operator_on_several_threads_and_uneven_chunks(op, backend):
    keys, values = draw([text for text in TEXTS if len(text) < 99], 300_000)
    chunked = pa.chunked_array([keys[:7], [], keys[7:200_001], keys[200_001:]], pa.string())
    totals = libask.reduce(chunked, np.array(values), op, threads=3, backend=backend)
    assert as_dict(totals) == expected(keys, values, op)


BYTES = [text.encode() for text in TEXTS] + [b"\xff", b"a\0"]
DAYS = [datetime.date(1969, 12, day) for day in range(1, 30)]


@pytest.mark.parametrize(
    ("kind", "choices"),
    [
        *((kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
        *((kind, BYTES) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
        (pa.dictionary(pa.int16(), pa.string()), TEXTS),
        (pa.binary(2), [b"\0\0", b"a\0", b"\0a"]),
        (pa.string(), [""]),
        (pa.int8(), range(-128, 128)),
        (pa.uint32(), [0, 2**32 - 1]),
        (pa.int64(), [0, -1, -(2**63), 2**63 - 1]),
        (pa.uint64(), [0, 2**63, 2**64 - 1]),
        (pa.bool_(), [True, False]),
        (pa.date32(), DAYS),
        (pa.timestamp("ms"), [datetime.datetime(2000, 1, 1, hour) for hour in range(9)]),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_a_slice_of_each_arrow_type_comes_back_as_that_type(kind, choices):
    keys, values = draw(choices, 2_000)
    totals = libask.reduce(pa.array(keys, kind)[5:], pa.array(values)[5:], backend="softswitch")
    assert as_dict(totals) == expected(keys[5:], values[5:])
    assert totals.keys.type == getattr(kind, "value_type", kind)


@pytest.mark.parametrize("dtype", ["i1", ">u2", "u8", "S5", "U5", "O", "datetime64[s]"])
def test_strided_numpy_columns_keep_their_type(dtype):
    choices = ["a", "a\0b", "a\0c", ""] if dtype in ("S5", "U5", "O") else range(100)
    keys, values = draw(choices, 1_000)
    keys, values = np.array(keys).astype(dtype)[::2], np.array(values)[::2]
    totals = libask.reduce(keys, values)
    assert as_dict(totals) == expected(keys.tolist(), values.tolist())
    assert totals.keys.dtype == keys.dtype


def test_lists_and_no_rows():
    assert as_dict(libask.reduce(["a", "b", "a"])) == {"a": 2, "b": 1}
    assert as_dict(libask.reduce([], [])) == as_dict(libask.reduce(np.array([], "i4"))) == {}


@pytest.mark.parametrize(
    ("arguments", "settings", "error", "cause"),
    [
        (("abc",), {}, TypeError, "must be a column"),
        ((np.ones((2, 2), int),), {}, TypeError, "one dimension"),
        ((["a"], [1, 2]), {}, ValueError, "1 keys and 2 values"),
        ((["a"], np.array([2**63], "u8")), {}, ValueError, "9223372036854775808"),
        ((["x" * 65_536],), {}, libask.Error, "65535"),
        ((["big"] * 2, [2**62] * 2), {}, libask.Error, "big"),
        ((["a"], [1], "mean"), {}, ValueError, "'mean', and not one of sum"),
        ((["a"],), {"backend": "nonesuch"}, libask.Error, "nonesuch"),
        ((["a"],), {"cells": 2**32}, ValueError, "cells is out of range"),
        ((["a"],), {"timeout": 0}, ValueError, "timeout is 0"),
        ((["a"],), {"name": "a\0b"}, ValueError, "NUL"),
        ((["a"],), {"colour": 1}, TypeError, "no setting 'colour'"),
    ],
)
def test_refusals_name_their_cause(arguments, settings, error, cause):
    with pytest.raises(error, match=cause):
        libask.reduce(*arguments, **settings)


def test_stats_say_why_the_switch_kept_little():
    with libask.Task(backend="softswitch") as task:
        task.push(["a key that is too long for a cell"])
        task.pull()
        assert task.stats().miss_cause == "too_large"


def test_the_default_backend_uses_only_a_named_switch_and_a_name_is_binding():
    def carrier(**settings):
        with libask.Task(**settings) as task:
            task.push(["a", "a"])
            assert as_dict(task.pull()) == {"a": 2}
            return task.stats().backend

    with libask.Switch("127.0.0.1:0") as switch:
        assert (carrier(), carrier(switch=switch.address)) == ("none", "softswitch")
        with pytest.raises(libask.Error, match=r"tofino.*softswitch|softswitch.*tofino"):
            carrier(switch=switch.address, backend="tofino")


def test_senders_and_the_command_shuffle_to_two_receivers():
    common = {"name": "t", "listen": "127.0.0.1:0", "senders": 2, "partitions": 2}
    common["backend"] = "softswitch"
    keys, values = draw(TEXTS[7:], 10_000)
    with libask.Task(**common, partition=0) as first, libask.Task(**common, partition=1) as second:
        to = [first.address, second.address]
        with libask.Task(name="t", to=to, rank=1, combine=False) as sender:
            sender.push(keys, values)
            sender.finish()
            assert sender.stats().tuples_sent == len(keys)
        command = [os.environ["ASK_COMMAND"], "send", "--task", "t", "--to", ",".join(to)]
        subprocess.run(command, input="é\t5\n7\t1\n".encode(), check=True, timeout=60)
        totals = as_dict(first.pull()) | as_dict(second.pull_arrow())
        assert totals == expected([*keys, "é", "7"], [*values, 5, 1])
        with pytest.raises(ValueError, match="not an integer of 8 bytes"):
            first.pull("int")


def test_keys_of_two_kinds_are_refused_and_integers_of_two_widths_meet():
    with libask.Task() as task:
        task.push(np.array([-1], "i1"))
        task.push(np.array([-1, 2**40], "i8"))
        assert as_dict(task.pull()) == {-1: 2, 2**40: 1}
        with pytest.raises(ValueError, match="the keys are int64"):
            task.pull("str")
    with libask.Task() as task:
        task.push([1])
        with pytest.raises(libask.Error, match="an earlier one had integers"):
            task.push(["a"])


def lone_receiver():
    return libask.Task(listen="127.0.0.1:0", join_timeout=600)


def test_another_thread_runs_during_a_wait_and_may_close_it():
    task = lone_receiver()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(task.wait)
        while not any(each.name.startswith("libask") for each in threading.enumerate()):
            assert not waiting.done()
        task.close()
        with pytest.raises(libask.Error, match="closed"):
            waiting.result()
    with pytest.raises(libask.Error, match="the task is closed"):
        task.push([1])


@pytest.mark.parametrize(
    "call",
    ["Task(listen='127.0.0.1:0', timeout=600).pull", "Group(0, 2, timeout=600).barrier"],
)
def test_ctrl_c_stops_a_wait(call):
    script = f"import libask, threading; call = libask.{call}\n"
    script += "threading.Timer(0.2, lambda: print(flush=True)).start(); call()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([sys.executable, "-c", script], preexec_fn=restore, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")


def test_forgotten_and_failed_tasks_leave_no_descriptor():
    libask.reduce([1])
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    lone_receiver()
    with pytest.raises(libask.Error):
        libask.Task(listen="no port")
    assert len(os.listdir("/proc/self/fd")) == before  # noqa: PTH208


def test_the_manuals_examples():
    manual = (Path(__file__).parents[2] / "docs/guides/python.md").read_text()
    examples, names = re.findall(r"```python\n(.*?)```", manual, re.DOTALL), {}
    for example in examples:
        exec(example, names)
    assert names["values"].tolist() == [0.5, 2.0]
