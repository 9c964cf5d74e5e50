"""A task outlives its switch and its connections, on loopback, while its senders read pipes."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import (
    PATIENCE,
    Process,
    Record,
    Start,
    address_of,
    aggregate,
    as_tsv,
    ask,
    assert_refused,
    deliver,
    eventually,
    finish,
    free_address,
    output,
    totals,
    write,
)
from jobs import EXPECTED, RECORDS, TIMEOUT, await_log, close_input, read_stats, without_log
from relay import Relay

ANY_PORT = ["--listen", "127.0.0.1:0"]
RECV = ["recv", *ANY_PORT, "--task", "t", "--stats", "recv.json"]
SEND = ["send", "--task", "t", "--no-combine", "--stats", "send.json", "--to"]


@contextmanager
def feeding(sender: Process) -> Iterator[list[Record]]:
    """Writes records, each only once, until the block ends. The list has all that were written."""
    written: list[Record] = []
    stop = threading.Event()

    def feed() -> None:
        while not stop.wait(0.02):
            numbers = range(len(written), len(written) + 4000)
            more = [(b"%d" % (n % 300) * (1 + n % 7), n * 7919 % 100_003 - 50_000) for n in numbers]
            write(sender, as_tsv(more))
            written.extend(more)
        close_input(sender)

    with ThreadPoolExecutor(1) as pool:
        fed = pool.submit(feed)
        try:
            yield written
        finally:
            stop.set()
        fed.result()


def await_absorption(switch: str) -> None:
    """Until the switch holds tuples that the receiver has not had."""

    def look() -> tuple[int, int]:
        tasks = json.loads(output(ask("top", "--switch", switch, "--json", "--once")))["tasks"]
        return sum(t["tuples_sent"] for t in tasks), sum(t["tuples_arrived"] for t in tasks)

    eventually(lambda: look()[0])
    sent_before, arrived_before = look()

    def absorbs() -> bool:
        sent, arrived = look()
        return sent - sent_before > arrived - arrived_before + 1000

    eventually(absorbs)


def assert_exact(receiver: Process, sender: Process, expected: dict[bytes, int]) -> None:
    assert totals(without_log(finish(receiver))) == expected
    assert output(without_log(finish(sender))) == b""


@pytest.mark.parametrize(
    ("op", "backend", "blow"),
    [
        ("sum", "auto", "kill"),
        ("min", "auto", "stop"),
        ("max", "softswitch", "kill"),
        ("sum", "softswitch", "stop"),
    ],
)
def test_a_switch_is_replaced_under_load(start: Start, op: str, backend: str, blow: str) -> None:
    switch = start("switch", *ANY_PORT)
    address = address_of(switch)
    receiver = start(*RECV, "--op", op, "--backend", backend, "--switch", address)
    sender = start(*SEND, address_of(receiver))
    with feeding(sender) as written:
        await_absorption(address)
        deliver(switch, signal.SIGKILL if blow == "kill" else signal.SIGSTOP)
        await_log(receiver, f"goes on without the switch at {address}")
        switch.kill()
        switch.wait()
        start("switch", "--listen", address)
        await_log(receiver, f"now uses the switch at {address}")
        await_absorption(address)
    assert_exact(receiver, sender, aggregate(written, op))
    assert read_stats("recv.json")["switch_losses"] >= 1
    assert (read_stats("recv.json")["cells_drained"] > 0) == (backend == "softswitch")
    assert 0 < read_stats("send.json")["tuples_replayed"] < len(written)


def test_a_switch_that_stays_down_costs_one_warning() -> None:
    down = free_address()
    ended = ask("reduce", "--switch", down, "--stats", "stats", data=as_tsv(RECORDS))
    assert totals(without_log(ended)) == EXPECTED
    [warning] = ended.stderr.decode().splitlines()
    assert f"runs without the switch at {down}" in warning
    stats = read_stats("stats")
    assert (stats["backend"], stats["miss_cause"]) == ("none", "no_lease")


def test_a_switch_that_is_down_at_the_start_is_used_once_it_is_up(start: Start) -> None:
    former = start("switch", *ANY_PORT)
    address = address_of(former)
    former.kill()
    former.wait()
    receiver = start(*RECV, "--switch", address)
    await_log(receiver, f"runs without the switch at {address}")
    sender = start(*SEND, address_of(receiver), env={"ASK_LOG": "info"})
    with feeding(sender) as written:
        await_log(sender, "joined task")
        start("switch", "--listen", address)
        await_log(receiver, f"now uses the switch at {address}")
        await_absorption(address)
    assert_exact(receiver, sender, aggregate(written))
    assert read_stats("recv.json")["backend"] == "softswitch"


@pytest.mark.parametrize("backend", ["auto", "softswitch"])
def test_a_small_replay_log_ends_rounds_and_loses_nothing(start: Start, backend: str) -> None:
    switch = address_of(start("switch", *ANY_PORT))
    receiver = start(*RECV, "--switch", switch, "--backend", backend)
    sender = start(*SEND, address_of(receiver), "--replay-memory", "256K")
    records = [(b"%d" % (n % 100), 1 + n % 9) for n in range(500_000)]
    write(sender, as_tsv(records))
    close_input(sender)
    assert_exact(receiver, sender, aggregate(records))
    assert read_stats("recv.json")["swaps"] > 1, "with so few keys, only the log can end a round"


@pytest.mark.parametrize("has_key", [False, True], ids=["clear", "key"])
@pytest.mark.parametrize("backend", ["none", "softswitch"])
def test_connections_are_reset_again_and_again(start: Start, backend: str, has_key: bool) -> None:
    output(ask("keygen", "key"))
    env = {"ASK_KEY_FILE": "key"} if has_key else {}
    switch = address_of(start("switch", *ANY_PORT, env=env)) if backend != "none" else ""
    receiver = start(*RECV, "--switch", switch, "--backend", backend, env=env)
    with Relay(address_of(receiver)) as relay:
        relay.reset_after = 100_003
        sender = start(*SEND, relay.address, env=env)
        with feeding(sender) as written:
            eventually(lambda: relay.connections > 10)
        assert_exact(receiver, sender, aggregate(written))
    for party in "recv.json", "send.json":
        assert 9 <= read_stats(party)["reconnections"] < relay.connections


def test_a_receiver_that_was_stopped_does_not_blame_an_idle_sender(start: Start) -> None:
    """With its longer timeout, the sender has had no reason to speak."""
    receiver = start(*RECV, "--timeout", TIMEOUT, "--join-timeout", PATIENCE)
    sender = start(*SEND, address_of(receiver), "--timeout", PATIENCE, env={"ASK_LOG": "info"})
    await_log(sender, "joined task")
    time.sleep(TIMEOUT / 8)  # Between the join's last word and the first ping.
    deliver(receiver, signal.SIGSTOP)
    time.sleep(TIMEOUT)
    receiver.send_signal(signal.SIGCONT)
    time.sleep(TIMEOUT / 8)
    assert output(without_log(finish(sender, as_tsv(RECORDS)))) == b""
    assert totals(finish(receiver)) == EXPECTED


def test_a_path_that_resets_at_each_large_block_is_an_error(start: Start) -> None:
    receiver = start(*RECV)
    with Relay(address_of(receiver)) as relay:
        relay.reset_after = 1000
        began = time.monotonic()
        sent = ask(*SEND, relay.address, data=as_tsv(RECORDS))
        assert_refused(sent, f"lost the receiver at {relay.address}", "each time")
        assert_refused(finish(receiver), "sender 0")
    assert time.monotonic() - began < 30, "the default timeout"
    assert relay.connections > 2
