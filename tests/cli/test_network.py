"""send, switch and recv as separate processes on loopback."""

import json
import os
import signal
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import TimeoutExpired

import pytest
from harness import (
    Process,
    Start,
    address_of,
    aggregate,
    as_tsv,
    ask,
    assert_refused,
    draw_records,
    draw_text,
    eventually,
    finish,
    finish_with_input_open,
    free_address,
    output,
    totals,
    write,
)

RECORDS = draw_records(seed=5, count=40_000, key_count=5_000)


def receive(start: Start, *options: object, host: str = "127.0.0.1") -> tuple[Process, list[str]]:
    """Starts a receiver, and returns it with the arguments that send to it."""
    receiver = start("recv", "--listen", f"{host}:0", "--task", "t", *options)
    port = address_of(receiver).rsplit(":", 1)[1]
    return receiver, ["send", "--to", f"{host}:{port}", "--task", "t"]


def await_join(sender: Process) -> None:
    """A sender reads only once it has joined, and this is more than a pipe holds."""
    write(sender, b"\n" * (2**20 + 1))


def skip_without_ipv6() -> None:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 on loopback")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "localhost"])
def test_two_senders_through_a_switch(start: Start, host: str) -> None:
    if host == "[::1]":
        skip_without_ipv6()
    switch = start("switch", "--listen", f"{host}:0")
    options = ["--senders", 2, "--switch", address_of(switch), "--stats", "recv.json"]
    options += ["--backend", "softswitch"]
    receiver, send = receive(start, *options, host=host)
    texts = [draw_text(seed=rank, count=30_000) for rank in range(2)]
    senders = []
    for rank, text in enumerate(texts):
        Path(f"part{rank}").write_bytes(text)
        options = ["--words", "--rank", rank, "--no-combine", "--stats", f"send{rank}.json"]
        senders.append(start(*send, *options, f"part{rank}"))

    assert totals(finish(receiver)) == Counter(b" ".join(texts).split())
    assert [output(finish(sender)) for sender in senders] == [b"", b""]
    stats = json.loads(Path("recv.json").read_text())
    assert (stats["backend"], stats["tuples_in"]) == ("softswitch", 60_000)
    assert stats["tuples_forwarded"] + stats["cells_drained"] < 30_000
    assert json.loads(Path("send1.json").read_text())["tuples_in"] == 30_000


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_switch_ends_cleanly(start: Start, ending: int) -> None:
    switch = start("switch", "--listen", "127.0.0.1:0", "--cells", 4096, "--lease-cells", 1024)
    options = ["--backend", "softswitch", "--switch", address_of(switch), "--stats", "stats.json"]
    assert output(ask("reduce", *options, data=b"a\t1\na\t2\n")) == b"a\t3\n"
    assert json.loads(Path("stats.json").read_text())["cells"] == 1024
    switch.send_signal(ending)
    assert output(finish(switch)) == b""


def test_send_before_recv(start: Start) -> None:
    address = free_address()
    Path("in").write_bytes(as_tsv(RECORDS))
    sender = start("send", "--to", address, "--task", "t", "in")
    with pytest.raises(TimeoutExpired):
        sender.wait(0.3)
    assert totals(ask("recv", "--listen", address, "--task", "t")) == aggregate(RECORDS)
    assert output(finish(sender)) == b""


def test_several_receivers_share_the_keys(start: Start) -> None:
    listen = ["recv", "--listen", "127.0.0.1:0", "--task", "t", "--op", "max", "--partitions", 3]
    receivers = [start(*listen, "--partition", partition) for partition in range(3)]
    first, second, third = map(address_of, receivers)
    send = ["send", "--task", "t", "--to", f"{first},{second}", "--to", third]
    Path("in").write_bytes(as_tsv(RECORDS))
    sender = start(*send, "in")
    shares = [totals(finish(receiver)) for receiver in receivers]
    assert output(finish(sender)) == b""
    assert all(shares)
    assert sorted(row for share in shares for row in share.items()) == sorted(
        aggregate(RECORDS, "max").items()
    )


@pytest.mark.parametrize("exists", [False, True])
def test_partitions_do_not_overwrite_each_other(start: Start, exists: bool) -> None:
    if exists:
        Path("out").write_text("of an earlier run")
    listen = ["recv", "--listen", "127.0.0.1:0", "--task", "t", "--senders", 1, "--partitions", 2]
    receivers = [start(*listen, "--partition", p, "--output", "out") for p in range(2)]
    to = ",".join(map(address_of, receivers))
    assert_refused(ask("send", "--task", "t", "--to", to, data=as_tsv(RECORDS)), "of its own")
    assert sorted(finish(receiver).returncode for receiver in receivers) == [0, 1]


@pytest.mark.parametrize("by_name", [False, True])
def test_senders_must_agree_on_their_headings(start: Start, by_name: bool) -> None:
    receiver = start("recv", "--listen", "127.0.0.1:0", "--task", "t", "--senders", 2)
    columns = ["--key", "store", "--value", "qty"] if by_name else ["--header"]
    send = ["send", "--task", "t", "--to", address_of(receiver), *columns]
    Path("a.csv").write_text("store,qty\n7,3\n")
    Path("b.csv").write_text("Qty,Store\n5,7\n")
    for name in "a.csv", "b.csv":
        start(*send, name)
    if by_name:
        assert totals(finish(receiver)) == {b"7": 8}
    else:
        assert_refused(finish(receiver), "store, qty", "qty, store")


def test_sender_learns_that_count_needs_no_value(start: Start) -> None:
    receiver, send = receive(start, "--op", "count")
    assert output(ask(*send, data=b"a\nb\na\n")) == b""
    assert totals(finish(receiver)) == {b"a": 2, b"b": 1}


def test_money_in_csv(start: Start) -> None:
    receiver, send = receive(start, "--decimals", 2, "--format", "csv")
    assert_refused(ask(*send, "--decimals", 3), "decimals")
    assert output(ask(*send, "--decimals", 2, "--format", "csv", data=b'"a\tb",1.5\n')) == b""
    assert output(finish(receiver)) == b'"a\tb",1.50\n'


@pytest.mark.parametrize(
    ("options", "key", "cause"),
    [
        ([], b'"secret\nb"', "TSV cannot hold"),
        (["--format", "jsonl"], b"secret\xff", "not UTF-8"),
        (["--output", "/dev/full"], b"secret", "No space left"),
        (["--stats", "/dev/full"], b"secret", "No space left"),
    ],
)
def test_senders_fail_if_the_result_is_not_written(
    start: Start, options: list[str], key: bytes, cause: str
) -> None:
    receiver, send = receive(start, *options)
    sender = ask(*send, "--format", "csv", data=key + b",1\n")
    assert_refused(sender, "receiver", cause)
    assert b"secret" not in sender.stderr
    assert_refused(finish(receiver), cause, *["secret"] * (key != b"secret"))


def test_senders_fail_if_standard_output_is_full(start: Start) -> None:
    with Path("/dev/full").open("wb") as full:
        receiver = start("recv", "--listen", "127.0.0.1:0", "--task", "t", stdout=full)
    sender = ask("send", "--to", address_of(receiver), "--task", "t", data=b"a\t1\n")
    assert_refused(sender, "No space left")


def test_the_result_is_there_when_a_sender_ends(start: Start) -> None:
    _, send = receive(start, "--output", "out")
    assert output(ask(*send, data=b"\xef\xbb\xbftea\t1\n" * 2)) == b""
    assert Path("out").read_bytes() == b"tea\t2\n"


def test_a_sender_waits_for_a_slow_reader_of_the_result(start: Start) -> None:
    os.mkfifo("out")
    patience = ["--timeout", 1, "--join-timeout", 60]
    _, send = receive(start, "--output", "out", "--stats", "stats", *patience)
    sender = start(*send, "--words", *patience, "/dev/null")
    eventually(Path("stats").exists)
    with pytest.raises(TimeoutExpired):
        sender.wait(1.5)
    assert Path("out").read_bytes() == b""
    assert output(finish(sender)) == b""


def test_a_second_sender_needs_the_option(start: Start) -> None:
    receiver, send = receive(start)
    first = start(*send)
    await_join(first)
    assert_refused(ask(*send, data=b"x\t100\n"), "--senders")
    assert_refused(finish(receiver), "--senders")


@pytest.mark.parametrize(
    ("options", "content", "cause"),
    [
        ("", b"a\t1\nb\tsecret\n", "not a number"),
        ("", b"a\t1\nsecret\n", "no tab"),
        ("--key k --value v", b"\nsecret\t1\n", "no column"),
    ],
)
def test_bad_record_fails_every_party_and_stays_with_its_sender(
    start: Start, options: str, content: bytes, cause: str
) -> None:
    receiver, send = receive(start, "--senders", 3)
    quiet = start(*send)
    await_join(quiet)
    Path("bad.tsv").write_bytes(content)
    assert_refused(ask(*send, *options.split(), "bad.tsv"), "bad.tsv:2", cause, "secret")
    for other in (finish(receiver), finish_with_input_open(quiet)):
        assert_refused(other, "sender 1", "bad.tsv:2", cause)
        assert b"secret" not in other.stderr


def test_sender_on_a_quiet_pipe_ends_with_its_receiver(start: Start) -> None:
    receiver, send = receive(start)
    sender = start(*send)
    await_join(sender)
    receiver.kill()
    assert_refused(finish_with_input_open(sender), "receiver")


def test_quiet_pipe_outlasts_the_timeout(start: Start) -> None:
    receiver, send = receive(start, "--timeout", 1, "--join-timeout", 60)
    sender = start(*send, "--timeout", 1, "--join-timeout", 60)
    await_join(sender)
    with pytest.raises(TimeoutExpired):
        sender.wait(1.5)
    assert output(finish(sender, b"a\t1\n")) == b""
    assert totals(finish(receiver)) == {b"a": 1}


def test_sender_fails_when_the_result_does(start: Start) -> None:
    receiver, send = receive(start, "--senders", 2)
    Path("half.csv").write_bytes(b'"odd\tkey",1\n')
    parties = [start(*send, "half.csv"), start(*send, "half.csv"), receiver]
    for party in parties:
        ended = finish(party)
        assert_refused(ended, "TSV cannot hold")
        assert (b"odd" in ended.stderr) == (party is receiver)


def test_rank_counts_once(start: Start) -> None:
    receiver, send = receive(start, "--senders", 2, "--run", "monday")
    twins = [start(*send, "--rank", 0, "--run", "monday") for _ in range(2)]
    for twin in twins:
        await_join(twin)
        write(twin, b"a\t1\n")
    with ThreadPoolExecutor() as pool:
        ended = list(pool.map(finish, [*twins, start(*send, "--rank", 1, "/dev/null")]))
    assert [output(sender) for sender in ended] == [b""] * 3
    assert totals(finish(receiver)) == {b"a": 1}


def test_secret(start: Start) -> None:
    for name in ("ours", "theirs"):
        output(ask("keygen", name))
    receiver, send = receive(start, "--key-file", "ours")
    assert_refused(ask(*send, "--key-file", "theirs", data=b"a\t100\n"), "secret")
    assert output(ask(*send, "--key-file", "ours", data=b"a\t1\n")) == b""
    finished = finish(receiver)
    assert (finished.returncode, finished.stdout) == (0, b"a\t1\n")
