"""A program's signals and callbacks must not end a wait of libask's, or one of its threads."""

import ctypes
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import libask
import numpy as np
import pytest

PATIENCE = 30


@pytest.fixture
def _signals():
    """Python's handlers have no SA_RESTART, so each interrupts the call that its thread is in."""
    usual, has_ended = signal.signal(signal.SIGUSR1, lambda *_: None), threading.Event()
    send = ctypes.CDLL(None).tgkill

    def pester():
        while not has_ended.wait(0.0005):
            for thread in Path("/proc/self/task").iterdir():
                send(os.getpid(), int(thread.name), signal.SIGUSR1)

    with ThreadPoolExecutor(1) as pool:
        pestering = pool.submit(pester)
        yield
        has_ended.set()
        pestering.result()
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # Discards those that are pending.
    signal.signal(signal.SIGUSR1, usual)


@pytest.mark.usefixtures("_signals")
@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_signals_disturb_no_call_of_a_group(backend):
    settings = {"backend": backend, "no_shared_memory": True}
    with (
        libask.Group(0, 2, root="127.0.0.1:0", **settings) as first,
        libask.Group(1, 2, root=first.info().address, **settings) as second,
    ):
        for size in 1, 1000, 1_000_000:
            time.sleep(0.05)  # The groups' threads are idle.
            started = first.start("allreduce", np.arange(size), np.empty(size, int))
            assert np.array_equal(second.allreduce(np.ones(size, int)), np.arange(1, size + 1))
            assert np.array_equal(started.result(PATIENCE), np.arange(1, size + 1))


@pytest.mark.usefixtures("_signals")
@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_signals_disturb_no_task(backend):
    keys = np.arange(1_000_000) % 200_000
    with (
        libask.Task(listen="localhost:0", senders=1, backend=backend) as receiver,
        libask.Task(to=receiver.address, combine=False) as sender,
    ):
        sender.push(keys)
        sender.finish()
        found, counts = receiver.pull("int")
    assert np.array_equal(np.sort(found), np.arange(200_000))
    assert set(counts.tolist()) == {5}


@pytest.mark.usefixtures("_signals")
def test_signals_do_not_shorten_the_wait_for_a_state_file(tmp_path):
    settings = {"window": 1, "state_dir": tmp_path / "state"}
    with libask.Task(listen="127.0.0.1:0", **settings) as holder:
        began = time.monotonic()
        with pytest.raises(libask.Error, match="another receiver uses the state file"):
            libask.Task(listen=holder.address.replace("127.0.0.1", "127.0.0.2"), **settings)
        assert time.monotonic() - began >= 2


def test_a_callback_that_exits_fails_the_later_calls():
    with (
        libask.Group(0, 2, root="127.0.0.1:0") as first,
        libask.Group(1, 2, root=first.info().address) as second,
    ):
        first.start("barrier", tag="exits").add_done_callback(lambda _: sys.exit())
        waiting = first.start("barrier", tag="waits")
        second.start("barrier", tag="exits")
        with pytest.raises(libask.Error, match="SystemExit"):
            waiting.result(PATIENCE)
