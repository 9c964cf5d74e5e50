"""--follow and --id: each record counts once, whatever happens to the files and the sender."""

import gzip
import lzma
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    address_of,
    ask,
    assert_refused,
    deliver,
    eventually,
    finish,
    finish_with_input_open,
    open_files,
    write,
)
from streams import await_line, rows_of

TABLE = ("--key", "k", "--agg", "sum:v")
HEADER = b"k,v\n"
LOG = Path("log.csv")


class Lines:
    """Draws lines of CSV, and adds up those that it has given out."""

    def __init__(self):
        self.dice = random.Random(1)
        self.sums = Counter()

    def __call__(self, count):
        rows = [
            (f"k{self.dice.randrange(20)}", self.dice.randrange(1, 10**6)) for _ in range(count)
        ]
        for key, value in rows:
            self.sums[key] += value
        return "".join(f"{key},{value}\n" for key, value in rows).encode()


@pytest.fixture
def lines():
    return Lines()


def append(path, data):
    with Path(path).open("ab") as file:
        file.write(data)


def sums():
    found = Counter()
    for row in rows_of("out.jsonl"):
        found[row["k"]] += row["sum_v"]
    return found


def await_sums(expected):
    eventually(lambda: sums().total() >= expected.total())
    assert sums() == expected


def stop(process):
    process.terminate()
    ended = finish_with_input_open(process)
    assert ended.returncode == 0, ended.stderr
    return ended.stderr.decode()


def kill(process):
    process.kill()
    process.wait()


@pytest.fixture
def follow(start):
    windows = ("--window", "100ms", "--output", "out.jsonl")
    return lambda *more, **options: start("reduce", *TABLE, *windows, "--follow", *more, **options)


@pytest.fixture
def receive(start):
    def start_receiver(*options):
        place = ("--listen", "127.0.0.1:0", "--task", "t", "--output", "out.jsonl")
        receiver = start("recv", *place, *TABLE, *options, env={"ASK_STATE_DIR": "state"})
        receiver.send = ("send", "--to", address_of(receiver), "--task", "t", *TABLE)
        return receiver

    return start_receiver


@pytest.fixture
def hub(receive):
    return receive("--window", "100ms")


def send_all(*arguments, **options):
    ended = ask(*arguments, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stderr.decode()


def test_files_may_come_late_and_vanish_for_a_while(follow, lines):
    LOG.write_bytes(HEADER + lines(50_000))
    follower = follow(LOG, "late.csv")
    await_line(follower, "waiting for late.csv")
    append("late.csv", b"v,k\n7,seven\n")
    lines.sums["seven"] = 7
    await_sums(lines.sums)
    Path("away").mkdir()
    LOG.rename("away/log")
    append("away/log", lines(3))
    await_sums(lines.sums)
    Path("away/log").rename(LOG)
    append(LOG, lines(3))
    await_sums(lines.sums)
    LOG.unlink()
    append(LOG, HEADER + lines(3))
    assert "lost" not in stop(follower)
    assert sums() == lines.sums


def test_a_writer_may_stay_in_the_old_file(follow, lines):
    LOG.write_bytes(HEADER + lines(5))
    follower = follow(LOG)
    await_sums(lines.sums)
    LOG.rename("log.csv.1")
    for path, start in [(LOG, HEADER), ("log.csv.1", b""), (LOG, b"")]:
        append(path, start + lines(5))
        await_sums(lines.sums)
    assert "warning" not in stop(follower)


def test_files_with_the_same_lines_are_not_taken_for_each_other(follow):
    for path in ("log.csv.1", LOG):
        append(path, HEADER + b"a,1\n" * 1000)
    follower = follow(LOG)
    for files in range(1, 8):
        await_sums(Counter(a=1000 * files))
        LOG.rename(f"log.csv-2027010{files}")
        append(LOG, HEADER + b"a,1\n" * 1000)
    await_sums(Counter(a=8000))
    eventually(lambda: sum("log.csv" in name for name in open_files(follower)) <= 5)


@pytest.mark.parametrize("new_lines", [1, 500])
def test_truncation_is_a_gap_even_if_the_file_has_outgrown_it(follow, lines, new_lines):
    LOG.write_bytes(HEADER + lines(100))
    follower = follow(LOG)
    await_sums(lines.sums)
    deliver(follower, signal.SIGSTOP)
    LOG.write_bytes(HEADER + lines(new_lines))
    follower.send_signal(signal.SIGCONT)
    await_sums(lines.sums)
    assert "records of log.csv may be lost: it was truncated" in stop(follower)
    assert not all(row["complete"] for row in rows_of("out.jsonl"))


def test_the_hole_of_a_writer_that_does_not_append_is_passed_over(follow):
    with Path("log.jsonl").open("wb", buffering=0) as log:
        log.write(b'{"k":"a","v":1}\n' * 100_000)
        follower = follow("log.jsonl")
        await_sums(Counter(a=100_000))
        os.truncate("log.jsonl", 0)
        log.write(b'{"k":"b","v":1}\n')
    await_sums(Counter(a=100_000, b=1))
    assert "bad record" not in stop(follower)


@pytest.mark.parametrize("path", ["log.csv", "-"])
def test_bad_lines_cost_only_themselves(follow, lines, path):
    data = HEADER + lines(2) + b"x" * (3 << 20) + b",1\n"
    data += lines(2) + b'"stray,1\n' + lines(2) + b'"two\nlines",5\n'
    data += lines(2) + b'"last stray,1\n' + lines(2)
    lines.sums["two\nlines"] = 5
    LOG.write_bytes(data)
    follower = follow("--format", "csv", path)
    if path == "-":
        write(follower, data)
    await_sums(lines.sums)
    said = stop(follower)
    for cause in (":4: the line is longer", ":7: a quote", ":14: a quote", "3 bad records"):
        assert cause in said


def test_a_line_that_rotation_cuts_short_is_bad(follow, lines):
    LOG.write_bytes(HEADER + lines(3) + b"cut,12")
    follower = follow(LOG)
    for day in range(1, 7):
        await_sums(lines.sums)
        LOG.rename(f"log.csv-2027010{day}")
        append(LOG, HEADER + lines(3))
    await_line(follower, "log.csv:5: the file was rotated before this line had ended")
    await_sums(lines.sums)


def test_an_archive_that_cannot_be_read_is_a_gap(start, hub, lines):
    LOG.write_bytes(HEADER + lines(3))
    sending = (*hub.send, "--id", "a", "--follow", LOG)
    sender = start(*sending)
    await_sums(lines.sums)
    stop(sender)
    Path("log.csv.1.xz").write_bytes(lzma.compress(LOG.read_bytes() + b"lost,1\n"))
    LOG.write_bytes(HEADER + lines(3))
    sender = start(*sending)
    await_sums(lines.sums)
    assert stop(sender).count("may be lost") == 1


def test_a_link_is_followed_to_where_its_target_is_rotated(start, hub, lines):
    Path("pod").mkdir()
    LOG.symlink_to("pod/0.log")
    append(LOG, HEADER + lines(3))
    sending = (*hub.send, "--id", "a", "--follow", LOG)
    sender = start(*sending)
    await_sums(lines.sums)
    stop(sender)
    for name in ("pod/0.log.20270115-080000", "pod/0.log.20270115-090000"):
        append(LOG, lines(3))
        Path("pod/0.log").rename(name)
        append(LOG, HEADER + lines(3))
    start(*sending)
    await_sums(lines.sums)


def test_a_line_that_grows_after_it_was_sent_is_reported(hub):
    LOG.write_bytes(HEADER + b"a,1")
    send_all(*hub.send, "--id", "a", LOG)
    append(LOG, b"\nb,1")
    send_all(*hub.send, "--id", "a", LOG)
    append(LOG, b"23\nc,1\n")
    assert "log.csv:3: an earlier run read this line" in send_all(*hub.send, "--id", "a", LOG)
    stop(hub)
    assert sums() == {"a": 1, "b": 1, "c": 1}


def test_a_line_that_is_being_written_is_left_to_the_next_run(hub):
    with LOG.open("wb", buffering=0) as log:
        log.write(HEADER + b"b,1\na,12")
        assert "log.csv:3: this line is still being" in send_all(*hub.send, "--id", "a", LOG)
        log.write(b"34\nc,5")
    send_all(*hub.send, "--id", "a", LOG)
    stop(hub)
    assert sums() == {"a": 1234, "b": 1, "c": 5}


def test_a_short_backlog_does_not_close_the_windows_of_a_long_one(start):
    for path, step in (("short.csv", 10_000), ("long.csv", 1)):
        times = range(0, 2_000_000, step)
        Path(path).write_text("t,k,v\n" + "".join(f"{10**9 + t // 1000},a,1\n" for t in times))
    windows = ("--window", "100s", "--time", "t", "--lateness", "1s", "--output", "out.jsonl")
    start("reduce", *TABLE, *windows, "--follow", "short.csv", "long.csv")
    eventually(lambda: len(rows_of("out.jsonl")) >= 19)
    assert [row["sum_v"] for row in rows_of("out.jsonl")[:19]] == [100_010] * 19


def test_standard_input_may_be_a_file(follow, lines):
    LOG.write_bytes(HEADER + lines(3))
    with LOG.open("rb") as file:
        follow("--format", "csv", stdin=file)
    await_sums(lines.sums)
    append(LOG, lines(3))
    await_sums(lines.sums)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [(["a.csv.gz"], "compressed"), (["a.csv", "a.csv.1"], "rotated"), (["."], "directory")],
)
def test_what_cannot_be_followed_is_refused(hub, paths, cause):
    assert_refused(ask(*hub.send, "--id", "a", "--follow", *paths), cause)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16LE"])
def test_a_stop_leaves_a_half_written_line_to_the_next_run(start, hub, lines, encoding):
    text = (HEADER + lines(500) + b"half,123\nbad\n").decode().encode(encoding)
    half = len(text) - len("23\nbad\n".encode(encoding)) - (encoding != "UTF-8")
    LOG.write_bytes(text[:half])
    sending = (*hub.send, "--id", "a", "--follow", "--encoding", encoding, LOG)
    sender = start(*sending)
    await_sums(lines.sums)
    stop(sender)
    append(LOG, text[half:])
    sender = start(*sending)
    await_line(sender, "resuming log.csv at line 502")
    await_line(sender, "log.csv:503: ")
    stop(sender)
    stop(hub)
    assert sums() == lines.sums + Counter(half=123)


@pytest.mark.skipif(not shutil.which("logrotate"), reason="needs logrotate")
@pytest.mark.parametrize(
    "settings",
    ["create", "create compress", "create compress delaycompress", "copytruncate compress"],
)
def test_kills_and_logrotate_at_random_lose_and_repeat_nothing(start, hub, lines, settings):
    Path("rules").write_text(
        "\n".join([f"{LOG.absolute()} {{", "rotate 99", *settings.split(), "}"])
    )
    Path("rules").chmod(0o644)
    LOG.write_bytes(HEADER + lines(10))
    sending = (*hub.send, "--id", "a", "--follow", LOG)
    sender = start(*sending)
    await_sums(lines.sums)
    dice = random.Random(settings)
    for _ in range(60):
        append(LOG, lines(dice.choice([1, 10, 5000])))
        if dice.random() < 0.25:
            rotation = ["logrotate", "--force", "--state", "rotated", "rules"]
            subprocess.run(rotation, check=True, timeout=PATIENCE)
            append(LOG, HEADER)
        time.sleep(dice.random() / 10)
        if dice.random() < 0.3:
            if sender.returncode is None:
                kill(sender)
                assert b"lost" not in sender.stderr.read()
            else:
                sender = start(*sending)
    if sender.returncode is not None:
        sender = start(*sending)
    await_sums(lines.sums)
    assert "lost" not in stop(sender)
    stop(hub)
    assert sums() == lines.sums


def test_a_second_run_sends_what_is_new(hub, lines):
    def run(*paths):
        return send_all(*hub.send, "--id", "a", *paths)

    Path("old.csv.gz").write_bytes(gzip.compress(HEADER + lines(1000)))
    LOG.write_bytes(HEADER + lines(1000))
    run("old.csv.gz", LOG)
    append(LOG, lines(5))
    Path("new.csv").write_bytes(HEADER + lines(5))
    assert "resuming ./log.csv at line 1002" in run("new.csv", "./log.csv")
    append(LOG, lines(5))
    LOG.rename("log.csv.1")
    LOG.write_bytes(HEADER + lines(5))
    Path("new.csv").rename("renamed.csv")
    assert "lost" not in run("old.csv.gz", LOG, "renamed.csv")
    run("--format", "csv", "log.csv.1", LOG)
    piped = lines(5)
    send_all(*hub.send, "--id", "a", "--format", "csv", data=HEADER + piped)
    run(LOG)
    LOG.write_bytes(HEADER + lines(5))
    assert "records of log.csv may be lost" in run(LOG)
    stop(hub)
    assert sums() == lines.sums


@pytest.mark.parametrize("others", [[LOG], []])
def test_an_archive_that_may_have_counted_is_refused(hub, lines, others):
    send = (*hub.send, "--id", "a", "--format", "csv")
    LOG.write_bytes(HEADER + lines(100))
    send_all(*send, LOG)
    Path("log.csv.1.gz").write_bytes(gzip.compress(LOG.read_bytes()))
    LOG.unlink()
    LOG.write_bytes(HEADER + lines(100))
    send_all(*send, LOG)
    send_all(*send, LOG)
    assert_refused(ask(*send, "log.csv.1.gz", *others), "log.csv.1.gz", "may have counted")
    Path("log.csv.2.gz").write_bytes(gzip.compress(HEADER + lines(100)))
    send_all(*send, "log.csv.2.gz", *others)
    stop(hub)
    assert sums() == lines.sums


def test_a_pipe_is_new_each_time_with_windows(hub):
    for _ in range(2):
        send_all(*hub.send, "--id", "a", "--format", "csv", data=HEADER + b"a,1\n")
    stop(hub)
    assert sums() == {"a": 2}


def test_with_windows_an_id_has_a_limit_on_its_files(hub, lines):
    paths = [f"part{i}.csv" for i in range(101)]
    for path in paths:
        append(path, HEADER + lines(100))
    assert_refused(ask(*hub.send, "--id", "a", *paths), "at most 100 files")
    for _ in range(2):
        send_all(*hub.send, "--id", "a", *paths[1:])
    send_all(*hub.send, "--id", "b", paths[0])
    stop(hub)
    assert sums() == lines.sums


@pytest.mark.parametrize("sets", [3, 8])
def test_a_file_whose_place_is_forgotten_is_refused(hub, sets):
    paths = [[f"{number}-{i}.csv" for i in range(100)] for number in range(sets)]
    sent = 0
    for some in paths:
        for path in some:
            append(path, HEADER + b"a,1\n")
        ended = ask(*hub.send, "--id", "a", *some)
        assert ended.returncode == 0 or sent >= 300
        sent += 100 * (ended.returncode == 0)
    for path in paths[0][-1], paths[1][-1]:
        ended = ask(*hub.send, "--id", "a", path)
        if ended.returncode:
            assert_refused(ended, path, "may have counted")
    stop(hub)
    assert sums() == {"a": sent}


def test_a_follower_remembers_the_files_that_left_its_list(start, hub, lines):
    paths = [f"part{i}.csv" for i in range(20)]
    for path in [*paths, LOG]:
        append(path, HEADER)
    for some in paths, [LOG], paths:
        for path in some:
            append(path, lines(2))
        sender = start(*hub.send, "--id", "a", "--follow", *some)
        await_sums(lines.sums)
        stop(sender)
    stop(hub)
    assert sums() == lines.sums


@pytest.mark.parametrize("lists", [["a", "a"], ["ab", "cab"]])
def test_a_follower_resumes_without_an_id(start, hub, lines, lists):
    for name in "abc":
        append(f"{name}.csv", HEADER)
    for names in lists:
        for name in names:
            append(f"{name}.csv", lines(3))
        sender = start(*hub.send, "--follow", *(f"{name}.csv" for name in names))
        await_sums(lines.sums)
        stop(sender)
    stop(hub)
    assert sums() == lines.sums


@pytest.mark.parametrize("is_same", [True, False])
def test_a_batch_resumes_only_with_the_same_input(start, receive, lines, is_same):
    receiver = receive()
    paths = [f"part{i}.csv.gz" for i in range(200)]
    for path in paths:
        append(path, gzip.compress((HEADER + lines(20)).decode().encode("UTF-16LE")))
    sending = (
        *receiver.send,
        "--id",
        "a",
        "--format",
        "csv",
        "--encoding",
        "UTF-16LE",
        *paths,
        "-",
    )
    first, rest = (
        text.decode().encode("UTF-16LE") for text in (HEADER + lines(900), lines(90_000))
    )

    def has_resumed(seconds):
        sender = start(*sending)
        write(sender, first)
        time.sleep(seconds)
        kill(sender)
        return b"resuming (standard input) at line 902" in sender.stderr.read()

    assert any(has_resumed(seconds) for seconds in (4, 1, 8, 4, 30, 30))
    if is_same:
        assert "at line 902" in send_all(*sending, data=first + rest)
        assert finish(receiver).returncode == 0
        assert sums() == lines.sums
    else:
        changed = first.replace("k1,".encode("UTF-16LE"), "k2,".encode("UTF-16LE"), 1)
        assert_refused(ask(*sending, data=changed + rest), "the input is not the same")
        assert not rows_of("out.jsonl")


def timed_lines(first, end):
    return b"".join(b"a,1,%d\n" % (1_700_000_000 + n) for n in range(first, end))


def test_a_longer_copy_in_its_place_is_not_read_again(follow):
    append(LOG, HEADER.rstrip() + b",ts\n" + timed_lines(0, 2))
    follower = follow(LOG, "--time", "ts")
    for count in range(2, 5):
        await_sums(Counter(a=count))
        Path("copy").write_bytes(LOG.read_bytes() + timed_lines(count, count + 1))
        Path("copy").rename(LOG)
    await_sums(Counter(a=5))
    stop(follower)
    assert sums() == Counter(a=5)


@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        ["-i", ""],
        ["-i.bak", ""],
        ["-i", "$s/k/K/"],
        ["-i.bak", "$d"],
        ["-i.bak", "2s/k/key/"],
        ["-i.bak", "2,150d"],
    ],
    ids=" ".join,
)
def test_a_file_that_is_edited_is_not_read_again(start, hub, lines, edit, is_running):
    LOG.write_bytes(HEADER + lines(200))
    sending = (*hub.send, "--id", "a", "--follow", LOG)
    sender = start(*sending)
    await_sums(lines.sums)
    if is_running:
        deliver(sender, signal.SIGSTOP)
    else:
        stop(sender)
    subprocess.run(["sed", *edit, LOG], check=True, timeout=PATIENCE)
    if is_running:
        sender.send_signal(signal.SIGCONT)
    else:
        sender = start(*sending)
    if edit[1]:
        await_line(sender, "log.csv may be lost: it was edited")
    append(LOG, lines(3))
    await_sums(lines.sums)
    assert "lost" not in stop(sender)
    stop(hub)
    assert sums() == lines.sums


def test_an_edit_of_a_short_log_with_times_repeats_no_row(follow):
    append(LOG, HEADER.rstrip() + b",ts\n" + timed_lines(0, 3))
    follower = follow(LOG, "--time", "ts")
    await_sums(Counter(a=3))
    subprocess.run(["sed", "-i", "$s/a/b/", LOG], check=True, timeout=PATIENCE)
    append(LOG, timed_lines(3, 4))
    await_line(follower, "it was edited")
    stop(follower)
    assert sums() == Counter(a=4)


def test_a_writer_may_stay_in_a_file_that_was_replaced_by_its_copy(follow, lines):
    with LOG.open("wb", buffering=0) as old:
        old.write(HEADER + lines(3))
        follower = follow(LOG)
        await_sums(lines.sums)
        Path("copy").write_bytes(LOG.read_bytes() + lines(4))
        Path("copy").rename(LOG)
        await_sums(lines.sums)
        old.write(lines(2))
    await_sums(lines.sums)
    assert "warning" not in stop(follower)
    assert sums() == lines.sums


def test_a_copy_may_come_a_while_after_the_file_has_gone(follow, lines):
    LOG.write_bytes(HEADER + lines(3))
    follower = follow(LOG)
    await_sums(lines.sums)
    LOG.rename("log.csv~")
    for _ in range(2):
        append("log.csv~", lines(1))
        await_sums(lines.sums)
    Path("copy").write_bytes(Path("log.csv~").read_bytes() + lines(4))
    Path("copy").rename(LOG)
    await_sums(lines.sums)
    stop(follower)
    assert sums() == lines.sums


def test_a_copy_whose_lines_are_all_alike_is_in_doubt(follow):
    LOG.write_bytes(HEADER + b"a,1\n" * 3)
    follower = follow(LOG)
    await_sums(Counter(a=3))
    subprocess.run(["sed", "-i", "", LOG], check=True, timeout=PATIENCE)
    await_line(follower, "replaced by a file with the same lines")
    stop(follower)
    assert sums() == Counter(a=3)


def test_a_dated_backup_is_not_read_at_the_next_rotation(follow):
    header = HEADER.rstrip() + b",ts\n"
    append(LOG, header + timed_lines(0, 2))
    follower = follow(LOG, "--time", "ts")
    await_sums(Counter(a=2))
    Path("log.csv.20270101").write_bytes(LOG.read_bytes())
    append(LOG, timed_lines(2, 3))
    LOG.rename("log.csv.1")
    append(LOG, header + timed_lines(3, 4))
    await_sums(Counter(a=4))
    stop(follower)
    assert sums() == Counter(a=4)
