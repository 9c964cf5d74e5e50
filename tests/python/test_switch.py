"""libask.Switch."""

import time

import libask
import numpy as np
import pytest


def test_groups_meet_at_it_and_outlive_it():
    with libask.Switch("127.0.0.1:0", threads=2) as switch:
        groups = [libask.Group(rank, 2, switch=switch.address) for rank in range(2)]
        arrays = [np.arange(5000) * (rank + 1) for rank in range(2)]
        calls = [group.start("allreduce", a, a) for group, a in zip(groups, arrays, strict=True)]
        for call in calls:
            assert np.array_equal(call.result(), 3 * np.arange(5000))
        assert groups[0].info().backend == switch.backend == "softswitch"
        assert groups[0].info().calls_on_hosts == 0
    switch.close()
    calls = [group.start("allreduce", a, a) for group, a in zip(groups, arrays, strict=True)]
    for group, call in zip(groups, calls, strict=True):
        with group:
            assert np.array_equal(call.result(), 6 * np.arange(5000))
            assert group.info().calls_on_hosts == 1


def test_it_admits_only_those_with_its_secret():
    with libask.Switch("127.0.0.1:0", secret=b"a" * 16) as switch:
        with libask.Group(switch=switch.address, secret=b"a" * 16) as group:
            group.barrier()
        with (
            libask.Group(switch=switch.address, secret=b"b" * 16) as group,
            pytest.raises(libask.Error, match="secret"),
        ):
            group.barrier()


def test_a_busy_port_is_an_error_until_it_is_free():
    with libask.Switch("127.0.0.1:0") as first, pytest.raises(libask.Error, match="in use"):
        libask.Switch(first.address)
    with libask.Switch(first.address) as second:
        assert second.address == first.address


def test_it_retires_once_its_task_has_ended():
    with libask.Switch("127.0.0.1:0") as switch:
        with libask.Task(switch=switch.address) as task:
            task.push(["a", "a"])
            assert not switch.retire()
            assert task.pull().values.tolist() == [2]
        deadline = time.monotonic() + 60
        while not switch.retire():
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_bad_settings(monkeypatch):
    monkeypatch.delenv("ASK_KEY_FILE", raising=False)
    with pytest.raises(libask.Error, match="needs a secret"):
        libask.Switch("0.0.0.0:0")
    with pytest.raises(TypeError, match="no setting 'timeout'"):
        libask.Switch("127.0.0.1:0", timeout=1)
