"""The default log holds nothing up, whatever becomes of standard error."""

import fcntl
import os
import re
import select
import signal
import socket

import pytest
import wire
from harness import PATIENCE, Start, address_of, ask, totals

LEASES = 2000
VERBOSE = {"ASK_LOG": "info"}


@pytest.mark.parametrize("is_blocking", [True, False], ids=["blocking", "non-blocking"])
def test_a_pipe_that_nobody_reads_costs_only_lines(start: Start, is_blocking: bool) -> None:
    def shape_pipe() -> None:
        fcntl.fcntl(2, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(2, is_blocking)

    switch = start("switch", "--listen", "127.0.0.1:0", env=VERBOSE, preexec_fn=shape_pipe)
    with wire.connect(address_of(switch)) as stream:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        control = wire.Control(stream)
        for session in range(1, LEASES + 1):
            assert control.lease(64, session)[1] == 64
            stream.sendall(wire.message(wire.END, bytes(7), session))
        control.ask(wire.message(wire.PING), wire.PONG)
        assert switch.stderr
        lines = []
        while not (notice := re.search(rb"(\d+) log lines were dropped", b"".join(lines[-1:]))):
            assert select.select([switch.stderr], [], [], PATIENCE)[0]
            lines.append(switch.stderr.readline())
            assert lines[-1].startswith(b"ask: ")
    switch.send_signal(signal.SIGINT)
    lines += switch.communicate(timeout=PATIENCE)[1].splitlines()
    # A lease is logged as it begins, and as it ends.
    assert sum(line.startswith(b"ask: info: ") for line in lines) + int(notice[1]) == 2 * LEASES


def test_a_pipe_with_no_reader_raises_no_signal() -> None:
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as broken:
        ran = ask("reduce", "--backend", "softswitch", data=b"a\t1\n", env=VERBOSE, stderr=broken)
    ran.stderr = b""
    assert totals(ran) == {b"a": 1}
