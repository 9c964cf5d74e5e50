"""A peer's name may begin to resolve, or move, while a process waits to join."""

import os
import struct
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    Process,
    Start,
    address_of,
    ask,
    assert_refused,
    environment,
    finish,
    free_address,
    output,
    totals,
)
from jobs import read_stats, without_log

NAME = "peer.test"
ANY_PORT = ["--listen", "127.0.0.1:0"]


@pytest.fixture
def env(faulty: dict[str, str], tmp_path: Path) -> dict[str, str]:
    return faulty | {"FAULT_NAMES": str(tmp_path)}


def by_name(address: str) -> str:
    return address.replace("127.0.0.1", NAME)


def lookups() -> int:
    asked = Path(f"{NAME}.asked")
    return asked.stat().st_size if asked.exists() else 0


def publish_after_some_lookups(asker: Process) -> None:
    deadline = time.monotonic() + PATIENCE
    while lookups() < 2 and asker.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    Path("next").write_text("127.0.0.1")
    Path("next").rename(NAME)


def start_rank(start: Start, env: dict[str, str], rank: int, *place: str) -> Process:
    Path(f"in{rank}").write_bytes(struct.pack("i", 10**rank))
    options = ["--group", "g", "--type", "i32", "--ranks", 2, "--rank", rank, *place]
    return start("allreduce", *options, f"in{rank}", f"out{rank}", env=env)


def assert_summed(ranks: list[Process]) -> None:
    for rank, process in enumerate(ranks):
        assert output(without_log(finish(process))) == b""
        assert Path(f"out{rank}").read_bytes() == struct.pack("i", 11)


@pytest.mark.parametrize("at_first", ["", "127.0.0.2"], ids=["unknown", "stale"])
def test_a_receivers_name_is_tried_again(start: Start, env: dict[str, str], at_first: str) -> None:
    Path(NAME).write_text(at_first)
    receiver = start("recv", *ANY_PORT, "--task", "t")
    to = by_name(address_of(receiver))
    sender = start("send", "--to", to, "--task", "t", "--join-timeout", 60, env=env)
    publish_after_some_lookups(sender)
    assert output(finish(sender, b"a\t1\n")) == b""
    assert totals(finish(receiver)) == {b"a": 1}


def test_a_switchs_name_is_tried_again(start: Start, env: dict[str, str]) -> None:
    switch = ["--switch", by_name(address_of(start("switch", *ANY_PORT)))]
    process = start("reduce", *switch, "--backend", "softswitch", "--stats", "s.json", env=env)
    publish_after_some_lookups(process)
    assert totals(finish(process, b"a\t1\n")) == {b"a": 1}
    assert read_stats("s.json")["backend"] == "softswitch"


@pytest.mark.parametrize("first", [0, 1], ids=["rank 0", "rank 1"])
def test_a_roots_name_is_tried_again(start: Start, env: dict[str, str], first: int) -> None:
    root = ["--root", by_name(free_address())]
    ranks = {first: start_rank(start, env, first, *root)}
    publish_after_some_lookups(ranks[first])
    ranks[1 - first] = start_rank(start, env, 1 - first, *root)
    assert_summed([ranks[0], ranks[1]])


def test_a_parents_name_is_tried_again(start: Start, env: dict[str, str]) -> None:
    parent = by_name(address_of(start("switch", *ANY_PORT)))
    leaf = start("switch", *ANY_PORT, "--parent", parent, env=env)
    place = ["--switch", address_of(leaf), "--backend", "softswitch"]
    ranks = [start_rank(start, env, rank, *place) for rank in range(2)]
    publish_after_some_lookups(leaf)
    assert_summed(ranks)


@pytest.mark.parametrize(("answer", "cause"), [("", "not known"), ("hang", "no answer")])
def test_the_last_error_names_the_cause(env: dict[str, str], answer: str, cause: str) -> None:
    Path(NAME).write_text(answer)
    sent = ask("send", "--to", f"{NAME}:7000", "--task", "t", "--join-timeout", 1, env=env)
    assert_refused(sent, "after 1 s", f"cannot resolve {NAME}:7000", cause)
    assert lookups() < 10, "the name server must not be flooded"


def test_a_look_at_a_switch_does_not_wait_for_its_name(env: dict[str, str]) -> None:
    looked = ask("top", "--once", "--switch", f"{NAME}:7000", env=env)
    assert_refused(looked, f"cannot resolve {NAME}:7000", "not known")
    assert lookups() == 1


def test_more_names_than_lookups_at_a_time(start: Start, env: dict[str, str]) -> None:
    count = 40
    shared = ["--task", "t", "--partitions", count, "--backend", "none"]
    receivers = [start("recv", *ANY_PORT, *shared, "--partition", n) for n in range(count)]
    Path(NAME).write_text("127.0.0.1")
    to = ",".join(by_name(address_of(receiver)) for receiver in receivers)
    assert output(ask("send", "--to", to, "--task", "t", data=b"a\t1\n", env=env)) == b""
    assert [pair for each in receivers for pair in totals(finish(each)).items()] == [(b"a", 1)]


def test_a_silent_name_server_holds_up_neither_opening_nor_the_context(env: dict[str, str]) -> None:
    Path(NAME).write_text("hang")
    command = [os.environ["ASK_OPEN_NONBLOCKING"], f"{NAME}:7000"]
    ran = subprocess.run(
        command, env=environment(env), capture_output=True, timeout=PATIENCE, check=False
    )
    assert output(ran) == b""
