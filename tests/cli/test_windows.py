"""What `--window` prints and where, and how signals end a stream."""

import csv
import io
import json
import random
import re
import resource
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    address_of,
    ask,
    assert_refused,
    eventually,
    finish,
    finish_with_input_open,
    free_address,
    output,
    write,
)
from streams import (
    EPOCH,
    as_jsonl,
    await_line,
    draw_events,
    expected_sums,
    get,
    printed_sums,
    rows_in,
    rows_of,
    stamp,
)

TABLE = ("--key", "k", "--agg", "sum:v")
REDUCE = ("reduce", "--window", "10s", "--time", "ts")
EVENTS = draw_events(1, 3000, 60)
LATER = [event | {"ts": event["ts"] + 60} for event in EVENTS]


@pytest.fixture(autouse=True)
def _events(_in_scratch_folder):
    Path("a.jsonl").write_bytes(as_jsonl(EVENTS))
    Path("b.jsonl").write_bytes(as_jsonl(LATER))


@pytest.fixture
def receive(start):
    def start_receiver(*options, listen="127.0.0.1:0"):
        place = ("--listen", listen, "--task", "t", "--window", "10s", "--state-dir", "state")
        receiver = start("recv", *place, *TABLE, *options)
        receiver.address = address_of(receiver) if listen.endswith(":0") else listen
        return receiver

    return start_receiver


def sending(address, *options):
    return ("send", "--to", address, "--task", "t", "--time", "ts", *TABLE, *options)


def stop(process, ending=signal.SIGTERM):
    process.send_signal(ending)
    ended = finish_with_input_open(process)
    assert ended.returncode == 0, ended.stderr
    return ended


def table_in(text, delimiter=","):
    return list(csv.reader(io.StringIO(text.decode(), newline=""), delimiter=delimiter))


def sums_in_csv(path):
    header, *rows = table_in(Path(path).read_bytes())
    assert header == ["window", "k", "sum_v", "complete"]
    return printed_sums({"window": row[0], "k": row[1], "sum_v": int(row[2])} for row in rows)


@pytest.mark.parametrize("form", ["tsv", "csv", "jsonl"])
@pytest.mark.parametrize("is_table", [True, False])
def test_rows_gain_their_window_and_whether_it_is_complete(form, is_table):
    columns = TABLE if is_table else ("--key", "k", "--value", "v")
    printed = output(ask(*REDUCE, *columns, "--sort", "--output-format", form, "a.jsonl"))
    names = ["window", *(["k", "sum_v"] if is_table else ["key", "value"]), "complete"]
    rows = [(*place, total) for place, total in sorted(expected_sums(EVENTS).items())]
    if form == "jsonl":
        found = [list(row.items()) for row in rows_in(printed)]
        assert found == [list(zip(names, [*row, True], strict=True)) for row in rows]
    else:
        found = table_in(printed, "," if form == "csv" else "\t")
        assert found == [names] * is_table + [[*map(str, row), "true"] for row in rows]


def test_top_applies_within_each_window():
    rows = rows_in(output(ask(*REDUCE, *TABLE, "--top", 2, "a.jsonl")))
    ranked = sorted((at, -total, key) for (at, key), total in expected_sums(EVENTS).items())
    best = [row for i, row in enumerate(ranked) if i < 2 or ranked[i - 2][0] != row[0]]
    assert [(row["window"], -row["sum_v"], row["k"]) for row in rows] == best


@pytest.mark.parametrize(
    ("length", "time", "start"),
    [
        ("250ms", "2027-01-15T08:00:00.600Z", "2027-01-15T08:00:00.500Z"),
        ("1500ms", "1970-01-01T00:00:03.100Z", "1970-01-01T00:00:03.000Z"),
        ("250ms", "1969-12-31T23:59:59.900Z", "1969-12-31T23:59:59.750Z"),
        ("1h", "0099-01-15T08:59:59Z", "0099-01-15T08:00:00Z"),
    ],
)
def test_a_start_has_milliseconds_only_where_the_length_needs_them(length, time, start):
    Path("one.csv").write_text(f"ts,k,v\n{time},a,1\n")
    printed = output(ask("reduce", "--window", length, "--time", "ts", *TABLE, "one.csv"))
    assert table_in(printed)[1:] == [[start, "a", "1", "true"]]


def test_no_input_gives_only_the_header():
    assert output(ask(*REDUCE, *TABLE, data=b"ts\tk\tv\n")) == b"window\tk\tsum_v\tcomplete\n"


@pytest.mark.parametrize("columns", ["--key window --agg count", "--key k --agg complete=count"])
def test_the_two_names_are_reserved(columns):
    assert_refused(ask(*REDUCE, *columns.split(), "a.jsonl"), "gains a column")
    place = ("--listen", free_address(), "--task", "t", "--state-dir", "state")
    assert_refused(ask("recv", *place, "--window", "1s", *columns.split()), "gains a column")


def test_plain_files_that_fail_give_no_window():
    Path("bad.jsonl").write_bytes(as_jsonl(draw_events(2, 50_000, 600)) + b"{oops\n")
    assert_refused(ask(*REDUCE, *TABLE, "bad.jsonl"), "bad.jsonl:50001")
    Path("out.jsonl").write_text("old")
    assert_refused(ask(*REDUCE, *TABLE, "--output", "out.jsonl", "bad.jsonl"))
    assert Path("out.jsonl").read_text() == "old"
    output(ask(*REDUCE, *TABLE, "--output", "out.jsonl", "a.jsonl"))
    assert printed_sums(rows_of("out.jsonl")) == expected_sums(EVENTS)


@pytest.mark.parametrize(("form", "escaped"), [("tsv", b"09|0a"), ("jsonl", b"[89a-f][0-9a-f]")])
def test_keys_that_the_format_cannot_hold_are_escaped_apart(form, escaped):
    dice = random.Random(3)
    parts = [b"\t", b"\n", b"\\", b"x", b"09", b"5c", b"ff", b"\xff", b"\xc3", b"\xa9", b"\\x"]
    parts += [b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", "\U0001f600".encode()]
    keys = Counter(b"k" + b"".join(dice.choices(parts, k=dice.randrange(5))) for _ in range(5000))
    keys[b"\t\xff" * 32_000] = 1
    lines = (b'%d,"%s",%d\n' % (EPOCH + i % 30, *row) for i, row in enumerate(keys.items()))
    Path("odd.csv").write_bytes(b"ts,k,v\n" + b"".join(lines))
    ended = ask(*REDUCE, *TABLE, "--output-format", form, "odd.csv")
    assert (ended.returncode, ended.stderr.count(b"\n")) == (0, 1)
    assert b"cannot hold" in ended.stderr
    if form == "tsv":
        rows = [line.split(b"\t")[1:3] for line in ended.stdout.split(b"\n")[1:-1]]
    else:
        rows = [(row["k"].encode(), row["sum_v"]) for row in rows_in(ended.stdout)]
    escape = re.compile(rb"\\x(5c|%s)" % escaped)
    found = {escape.sub(lambda m: bytes([int(m[1], 16)]), key): int(n) for key, n in rows}
    assert found == keys


def test_a_pipe_gets_its_windows_before_it_ends(start):
    reducer = start(*REDUCE, *TABLE, "--format", "jsonl")
    write(reducer, as_jsonl(EVENTS[::10]))
    first = reducer.stdout.readline()
    assert json.loads(first)["window"] == stamp(EPOCH)
    assert printed_sums(rows_in(first + output(finish(reducer)))) == expected_sums(EVENTS[::10])


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_reduce_follows_until_it_is_stopped(start, ending):
    reducer = start(*REDUCE, *TABLE, "--follow", "--output", "out.jsonl", "a.jsonl")
    eventually(lambda: rows_of("out.jsonl"))
    assert b"a restart reads" in stop(reducer, ending).stderr
    assert printed_sums(rows_of("out.jsonl")) == expected_sums(EVENTS)


def test_a_reader_that_is_full_ends_the_stream(start):
    with Path("/dev/full").open("wb") as full:
        reducer = start(*REDUCE, *TABLE, "--follow", "a.jsonl", stdout=full)
    assert reducer.wait(PATIENCE) == 1
    assert b"No space left" in finish(reducer).stderr


def test_both_ends_stop_cleanly_and_count_what_applies(start, receive):
    receiver = receive("--output", "out.jsonl", "--stats", "recv.json")
    with Path("a.jsonl").open("ab") as log:
        log.write(b"{oops\n")
    options = ("--follow", "--id", "a", "--stats", "send.json", "a.jsonl")
    sender = start(*sending(receiver.address, *options))
    await_line(sender, "a.jsonl:3001")
    eventually(lambda: rows_of("out.jsonl"))
    stop(sender)
    stop(receiver)
    assert printed_sums(rows_of("out.jsonl")) == expected_sums(EVENTS)
    sent, received = (json.loads(Path(f"{end}.json").read_text()) for end in ("send", "recv"))
    assert (sent["bad_records"], received["bad_records"]) == (1, 1)
    assert received["windows_complete"] + received["windows_incomplete"] == 6
    assert "windows_complete" not in sent
    output(ask("reduce", *TABLE, "--stats", "batch.json", "b.jsonl"))
    assert "late_records" not in json.loads(Path("batch.json").read_text())


def test_a_switch_sees_the_windows_and_takes_a_clean_stop_for_no_failure(start, receive):
    def top():
        return json.loads(output(ask("top", "--switch", address, "--once", "--json")))

    address = address_of(start("switch", "--listen", "127.0.0.1:0"))
    receiver = receive("--switch", address)
    eventually(lambda: [task["window_seconds"] for task in top()["tasks"]] == [10])
    sender = start(*sending(receiver.address, "--follow", "a.jsonl"))
    eventually(lambda: any(task["windows"] >= 5 and task["leaves"] == 1 for task in top()["tasks"]))
    stop(sender)
    stop(receiver)
    eventually(lambda: not top()["tasks"])
    assert not any(top()["switch"]["tasks_failed"].values())


def test_a_sender_learns_from_its_receiver_to_stop_cleanly(start, receive):
    receiver = receive("--output", "out.jsonl")
    sender = start(*sending(receiver.address, "--format", "jsonl"))
    write(sender, as_jsonl(EVENTS[::10]))
    eventually(lambda: rows_of("out.jsonl"))
    stop(sender)
    stop(receiver)
    assert printed_sums(rows_of("out.jsonl")) == expected_sums(EVENTS[::10])


def test_a_follower_outwaits_the_timeout_and_can_be_stopped_meanwhile(start, receive):
    address = free_address()
    impatient, patient = (
        start(*sending(address, "--follow", "--timeout", 0.9, "a.jsonl")) for _ in range(2)
    )
    for sender in impatient, patient:
        await_line(sender, "waiting for the receiver")
    assert stop(impatient).stderr == b""
    receive("--output", "out.jsonl", listen=address)
    eventually(lambda: rows_of("out.jsonl"))
    late = ask(*sending(free_address(), "--follow", "--join-timeout", 0.1, "a.jsonl"))
    assert late.returncode == 1


@pytest.mark.parametrize("signals", [1, 2])
def test_a_sender_whose_receiver_is_gone_does_not_claim_success(start, receive, signals):
    receiver = receive("--output", "out.jsonl")
    timeout = 3 if signals == 1 else 10 * PATIENCE
    sender = start(*sending(receiver.address, "--follow", "--timeout", timeout, "a.jsonl"))
    eventually(lambda: rows_of("out.jsonl"))
    receiver.kill()
    receiver.wait()
    with Path("a.jsonl").open("ab") as log:
        log.write(as_jsonl(LATER[:1]) + b"{this shows that the record has been read\n")
    await_line(sender, f"a.jsonl:{len(EVENTS) + 2}")
    sender.terminate()
    if signals == 2:
        eventually(lambda: sender.send_signal(signal.SIGINT) or sender.poll() is not None)
    assert sender.wait(PATIENCE) in ([1] if signals == 1 else [-signal.SIGINT, -signal.SIGTERM])


def run_once(receive, path, *options):
    receiver = receive(*options)
    output(ask(*sending(receiver.address, path)))
    return stop(receiver)


@pytest.mark.parametrize(
    "tail", [b"", b"2027-01-15T08:00:00Z,k1,1", b'2027-01,"a\nb', bytes(5 << 20)], ids=range(4)
)
def test_a_restart_adds_to_the_output(receive, tail):
    run_once(receive, "a.jsonl", "--output", "out.csv")
    with Path("out.csv").open("ab") as log:
        log.write(tail)
    assert (b"cut off" in run_once(receive, "b.jsonl", "--output", "out.csv").stderr) == bool(tail)
    assert sums_in_csv("out.csv") == expected_sums(EVENTS + LATER)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("o.csv", "window,k,count,complete\n"),
        ("o.jsonl", "notes"),
        ("o.jsonl", "\0\0binary"),
        ("o.jsonl", '{"window":"bay"}\n'),
    ],
)
def test_another_file_is_left_alone(receive, name, text):
    Path(name).write_text(text)
    assert_refused(finish(receive("--output", name)), "something other than windows")
    assert Path(name).read_text() == text


def test_two_receivers_do_not_share_a_file(receive):
    receive("--output", "out.csv")
    assert_refused(finish(receive("--output", "out.csv", listen=free_address())), "another process")


@pytest.mark.parametrize("how", ["rename", "truncate"])
def test_the_output_can_be_rotated(receive, how):
    receiver = receive("--output", "out.csv", "--lateness", "0")
    output(ask(*sending(receiver.address, "a.jsonl")))
    log = Path("out.csv")
    eventually(lambda: log.read_text().count("\n") == 1 + len(expected_sums(EVENTS)))
    if how == "rename":
        log.rename("old.csv")
        receiver.send_signal(signal.SIGHUP)
    else:
        Path("old.csv").write_bytes(log.read_bytes())
        log.write_bytes(b"")
    output(ask(*sending(receiver.address, "b.jsonl")))
    stop(receiver)
    assert sums_in_csv("old.csv") == expected_sums(EVENTS)
    assert sums_in_csv("out.csv") == expected_sums(LATER)


def test_a_batch_sender_with_an_id_starts_over_for_a_new_receiver(start):
    address = free_address()
    place = ("--task", "t", *TABLE)
    receiving = ("recv", "--listen", address, *place, "--senders", 2, "--output-format", "jsonl")
    metrics = free_address()
    first = start(*receiving, "--metrics", metrics)
    sender = start("send", "--to", address, *place, "--id", "a", "a.jsonl")
    eventually(lambda: has_finished(metrics))
    first.kill()
    first.wait()
    second = start(*receiving)
    await_line(sender, "sent again from their start")
    output(ask("send", "--to", address, *place, "--id", "b", "b.jsonl"))
    assert finish(sender).returncode == 0
    sums = Counter()
    for event in EVENTS + LATER:
        sums[event["k"]] += event["v"]
    assert {row["k"]: row["sum_v"] for row in rows_in(finish(second).stdout)} == sums


def has_finished(metrics):
    with suppress(ConnectionRefusedError):
        return "\nask_recv_senders_finished_total 1\n" in get(metrics)[1]


def await_checkpoint(metrics):
    eventually(lambda: "\nask_recv_windows_open 0" not in get(metrics)[1])


def watched(receive, *options, **place):
    metrics = free_address()
    return receive("--format", "jsonl", "--metrics", metrics, *options, **place), metrics


def test_a_window_that_outlasts_the_wait_for_a_lost_sender_lacks_it(start, receive):
    receiver, metrics = watched(receive, "--join-timeout", 0.2)
    slow = start(
        *sending(
            receiver.address,
            "--id",
            "slow",
            "--follow",
            "/dev/stdin",
            "--lateness",
            "1h",
            "--format",
            "jsonl",
        )
    )
    write(slow, as_jsonl(EVENTS))
    await_checkpoint(metrics)
    slow.kill()
    await_line(receiver, "later windows count as complete without it")
    rows = rows_in(stop(receiver).stdout)
    assert rows
    assert not any(row["complete"] for row in rows)


def test_a_window_that_a_stop_cuts_short_is_not_complete(start):
    receiver = start(
        "recv", "--listen", "127.0.0.1:0", "--task", "t", "--window", "49d", "--state-dir", "state"
    )
    output(ask("send", "--to", address_of(receiver), "--task", "t", data=b"a\t1\n"))
    assert stop(receiver).stdout.endswith(b"\ta\t1\tfalse\n")


def test_a_window_that_its_receiver_dies_in_is_printed_again_whole(start, receive):
    address = free_address()
    many = [{"ts": EPOCH + n % 30, "k": f"key {n}", "v": n} for n in range(3000)]
    Path("many.jsonl").write_bytes(as_jsonl(many))
    first = receive("--output", "out.jsonl", listen=address)
    # The state file is smaller than this, and the second window ends beyond it.
    resource.prlimit(first.pid, resource.RLIMIT_FSIZE, (120_000, 120_000))
    start(*sending(address, "--id", "a", "many.jsonl"))
    assert first.wait(PATIENCE) != 0
    assert 0 < len(rows_of("out.jsonl")) < len(many)
    with Path("out.jsonl").open("ab") as log:  # A kill would have left such rows.
        log.write(as_jsonl([rows_of("out.jsonl")[0] | {"window": stamp(EPOCH + 10)}]))
    second = receive("--output", "out.jsonl", listen=address)
    eventually(lambda: printed_sums(rows_of("out.jsonl")).total() >= expected_sums(many).total())
    assert b"lost" not in stop(second).stderr
    rows = rows_of("out.jsonl")
    assert printed_sums(rows) == expected_sums(many)
    assert all(row["complete"] for row in rows)


def test_a_run_that_failed_is_not_mixed_into_the_next(receive):
    address = free_address()
    failed = receive("--senders", 2, "--join-timeout", 2, listen=address)
    ask(*sending(address, "--id", "a", "a.jsonl"))
    assert finish(failed).returncode == 1
    receiver = receive("--senders", 2, "--format", "jsonl", listen=address)
    for name in "ba":
        output(ask(*sending(address, "--id", name, f"{name}.jsonl")))
    rows = rows_in(output(finish(receiver)))
    assert printed_sums(rows) == expected_sums(EVENTS + LATER)
    assert all(row["complete"] for row in rows)
    assert not list(Path("state").iterdir())


def test_a_run_with_a_stopped_follower_keeps_all_positions(start, receive):
    address, rows = free_address(), []
    for _ in range(2):
        receiver, metrics = watched(receive, "--senders", 2, listen=address)
        assert ask(*sending(address, "--id", "a", "a.jsonl")).returncode == 0
        follower = start(*sending(address, "--id", "b", "--follow", "b.jsonl"))
        eventually(lambda at=metrics: "\nask_recv_checkpoints_total 1\n" not in get(at)[1])
        stop(follower)
        rows += rows_in(finish(receiver).stdout)
    assert printed_sums(rows) == expected_sums(EVENTS + LATER)


def test_senders_of_windows_must_agree_on_their_headings(start):
    receiver = start(
        "recv",
        "--listen",
        "127.0.0.1:0",
        "--task",
        "t",
        "--window",
        "1h",
        "--senders",
        2,
        "--state-dir",
        "state",
    )
    sender = ("send", "--to", address_of(receiver), "--task", "t", "--header")
    Path("bytes.csv").write_text("k,bytes\na,1\n")
    Path("ms.csv").write_text("k,ms\na,100\n")
    output(ask(*sender, "bytes.csv"))
    assert_refused(ask(*sender, "ms.csv"), "disagree", "bytes", "ms")
    failed = finish(receiver)
    assert failed.returncode == 1
    assert failed.stdout.endswith(b"\ta\t1\tfalse\n")


def test_a_stream_near_its_memory_limit_closes_windows_early(receive):
    many = [{"ts": EPOCH, "k": f"key {n}", "v": n} for n in range(400_000)]
    Path("many.jsonl").write_bytes(as_jsonl(many))
    receiver = receive("--memory-limit", "32M", "--output", "out.jsonl")
    output(ask(*sending(receiver.address, "--combiner-memory", "1M", "many.jsonl")))
    assert b"near its memory limit" in stop(receiver).stderr
    assert printed_sums(rows_of("out.jsonl")) == expected_sums(many)


def test_a_lone_input_is_not_judged_by_the_clock():
    data = as_jsonl({"ts": time.time() + ahead, "k": "a", "v": 1} for ahead in (0, 10**6))
    Path("two.jsonl").write_bytes(data)
    assert [row["complete"] for row in rows_in(output(ask(*REDUCE, *TABLE, "two.jsonl")))] == [
        True
    ] * 2


def test_a_leaf_does_not_wait_for_a_stream_to_end(start, receive):
    leaf = start("switch", "--listen", "127.0.0.1:0", "--grace", 10 * PATIENCE)
    receiver = receive("--output", "out.jsonl")
    start(*sending(receiver.address, "--via", address_of(leaf), "--id", "a", "--follow", "a.jsonl"))
    eventually(lambda: rows_of("out.jsonl"))
    stop(leaf)
    eventually(lambda: printed_sums(rows_of("out.jsonl")) == expected_sums(EVENTS))


def test_a_state_file_of_version_1_opens_whole(receive):
    """Its receiver was killed after `a` had sent EVENTS, and had printed nothing."""
    address = free_address()
    (frozen,) = (Path(__file__).parent / "state_v1").glob("*.state")
    Path("state").mkdir()
    Path("state", frozen.name.replace("PORT", address.split(":")[1])).write_bytes(
        frozen.read_bytes()
    )
    table = ("--agg", "count,mean:v,max:v,approx_p50:v,approx_distinct:v")
    receiver = receive(*table, "--format", "jsonl", "--senders", 2, listen=address)
    output(ask(*sending(address, *table, "--id", "b", "b.jsonl")))
    expected = output(ask(*REDUCE, *TABLE, *table, "a.jsonl", "b.jsonl"))
    printed = finish(receiver).stdout
    assert sorted(printed.splitlines()) == sorted(expected.splitlines())
    assert printed_sums(rows_in(printed)) == expected_sums(EVENTS + LATER)


def test_a_sender_with_nothing_left_to_commit_needs_no_receiver_to_stop(start, receive):
    receiver = receive("--lateness", 0, "--output", "out.jsonl")
    sender = start(
        *sending(receiver.address, "--id", "a", "--follow", "a.jsonl", "--timeout", 1000)
    )
    eventually(lambda: printed_sums(rows_of("out.jsonl")) == expected_sums(EVENTS))
    stop(receiver)
    stop(sender)


def test_a_sender_that_fails_before_its_first_checkpoint_has_lost_nothing(receive):
    receiver = receive("--format", "jsonl")
    Path("bad.jsonl").write_bytes(b"oops\n")
    assert ask(*sending(receiver.address, "--id", "a", "bad.jsonl")).returncode == 1
    output(ask(*sending(receiver.address, "--id", "a", "a.jsonl")))
    assert {row["complete"] for row in rows_in(stop(receiver).stdout)} == {True}


def test_a_fast_clock_does_not_close_the_present_while_another_sender_restarts(start, receive):
    receiver, metrics = watched(receive)
    for name, aheads in {"good": [0], "fast": [20, 55, 55, 55]}.items():
        Path(name).write_bytes(
            as_jsonl({"ts": time.time() + ahead, "k": name, "v": 1} for ahead in aheads)
        )
        follower = start(
            *sending(receiver.address, "--id", name, "--format", "jsonl", "--follow", name)
        )
        eventually(lambda: "\nask_recv_senders_present 1" in get(metrics)[1])
        await_checkpoint(metrics)
        if name == "good":
            stop(follower)
    time.sleep(2)
    rows = rows_in(stop(receiver).stdout)
    assert not [row for row in rows if row["complete"] and row["window"] > stamp(time.time())]
