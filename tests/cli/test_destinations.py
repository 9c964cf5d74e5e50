"""--output, --stats and allreduce's OUT: a file is whole, or as it was."""

import json
import os
import select
import signal
import stat
import struct
import subprocess
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    Start,
    as_tsv,
    ask,
    assert_refused,
    finish,
    finish_with_input_open,
    limit_file_size,
    output,
    write,
)

RECORDS = b"a\t1\na\t2\na\t30\n"
RESULT = b"a\t33\n"
MANY_KEYS = as_tsv((b"key%d" % n, n) for n in range(100_000))
EARLIER = b'{"backend": "none", "seconds": 1}\n'
ALLREDUCE = ["allreduce", "--group", "g", "--rank", "0", "--ranks", "1", "--type", "u8"]
WRITERS = {"output": ["reduce", "--output"], "stats": ["reduce", "--stats"]}
WRITERS["allreduce"] = [*ALLREDUCE, "-"]
each_writer = pytest.mark.parametrize("writer", WRITERS)


def assert_whole(writer: str, content: bytes) -> None:
    if writer == "stats":
        assert json.loads(content.splitlines()[0])["tuples_in"] == 3
    else:
        assert content == (RESULT if writer == "output" else RECORDS)


def files() -> dict[str, bytes]:
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@each_writer
def test_a_new_file_follows_the_umask(writer: str) -> None:
    output(ask(*WRITERS[writer], "out", data=RECORDS, umask=0o027))
    assert_whole(writer, files()["out"])
    assert (list(files()), stat.S_IMODE(Path("out").stat().st_mode)) == (["out"], 0o640)


@each_writer
def test_a_file_keeps_its_mode_its_owner_and_the_links_to_it(writer: str) -> None:
    Path("folder").mkdir()
    real = Path("folder/real")
    real.write_bytes(EARLIER)
    real.chmod(0o604)
    if os.geteuid() == 0:
        os.chown(real, 1234, 5678)
    before = real.stat()
    Path("folder/link").symlink_to("real")
    Path("out").symlink_to("folder/link")
    output(ask(*WRITERS[writer], "out", data=RECORDS))
    assert_whole(writer, real.read_bytes())
    after = real.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100604, before.st_uid, before.st_gid)
    assert sorted(files()) == ["folder/link", "folder/real", "out"]


def test_a_link_may_lead_to_a_new_file() -> None:
    Path("out").symlink_to("new")
    output(ask("reduce", "--output", "out", data=RECORDS))
    assert Path("new").read_bytes() == RESULT


def test_a_file_keeps_its_access_list() -> None:
    # Owner rw, user 1234 r, group nothing, mask r, others nothing.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    Path("out").touch()
    try:
        os.setxattr("out", "system.posix_acl_access", access_list)
    except OSError:
        pytest.skip("this file system has no access lists")
    output(ask("reduce", "--output", "out", data=RECORDS))
    assert os.getxattr("out", "system.posix_acl_access") == access_list


@each_writer
@pytest.mark.parametrize("before", [{}, {"out": EARLIER}], ids=["new", "old"])
def test_a_failed_write_changes_nothing(writer: str, before: dict[str, bytes]) -> None:
    for name, content in before.items():
        Path(name).write_bytes(content)
    finished = ask(*WRITERS[writer], "out", data=MANY_KEYS, preexec_fn=limit_file_size(100))
    assert_refused(finished, "out", "File too large")
    assert files() == before


def test_allreduce_in_place_keeps_its_input_if_it_cannot_write() -> None:
    Path("a.bin").write_bytes(MANY_KEYS[:400_000])
    finished = ask(*ALLREDUCE, "a.bin", "a.bin", preexec_fn=limit_file_size(102_400))
    assert_refused(finished, "a.bin", "File too large")
    assert files() == {"a.bin": MANY_KEYS[:400_000]}


@each_writer
def test_a_kill_leaves_nothing_behind(start: Start, writer: str) -> None:
    Path("out").write_bytes(EARLIER)
    process = start(*WRITERS[writer], "out")
    write(process, MANY_KEYS)  # More than a pipe holds, so the work has begun.
    process.kill()
    assert process.wait(PATIENCE) == -signal.SIGKILL
    assert files() == {"out": EARLIER}


@pytest.mark.parametrize("before", [None, 0o604])
def test_a_file_system_without_unnamed_files(before: int | None) -> None:
    if before:
        Path("out").touch()
        Path("out").chmod(before)
    env = {"LD_PRELOAD": os.environ["NO_TMPFILE"], "ASAN_OPTIONS": "verify_asan_link_order=0"}
    finished = ask("reduce", "--output", "out", data=RECORDS, env=env, umask=0o022)
    assert (finished.returncode, finished.stderr) == (0, b"O_TMPFILE refused\n")
    assert files() == {"out": RESULT}
    assert stat.S_IMODE(Path("out").stat().st_mode) == (before or 0o644)


@each_writer
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/out", "No such file"),
        (".", "Is a directory"),
        ("new/", "No such file"),
        ("loop", "symbolic links"),
        ("x" * 300, "too long"),
        ("/dev/stdin", "Bad file descriptor"),
        ("/dev/fd/99", "Bad file descriptor"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_path_fails_before_the_work(start: Start, writer: str, path: str, cause: str) -> None:
    Path("loop").symlink_to("loop")
    assert_refused(finish_with_input_open(start(*WRITERS[writer], path)), path, cause)


@pytest.mark.parametrize("locked", ["folder", "folder/out"])
def test_what_is_read_only_stays_so(locked: str) -> None:
    Path("folder").mkdir()
    Path("folder/out").write_bytes(EARLIER)
    Path(locked).chmod(0o555)
    command = [os.environ["ASK_COMMAND"], "reduce", "--output", "folder/out"]
    if os.geteuid() == 0:
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    finished = subprocess.run(command, input=RECORDS, capture_output=True, check=False)
    assert_refused(finished, "folder/out", "ermission")
    assert files() == {"folder/out": EARLIER}


@each_writer
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "-"])
def test_standard_output_is_written_in_place(writer: str, path: str) -> None:
    Path("log").write_bytes(b"earlier\n")
    with Path("log").open("ab") as log:
        assert ask(*WRITERS[writer], path, data=RECORDS, stdout=log).returncode == 0
    earlier, rest = Path("log").read_bytes().split(b"\n", 1)
    assert earlier == b"earlier"
    assert_whole(writer, rest)
    assert_whole(writer, output(ask(*WRITERS[writer], path, data=RECORDS)))


@each_writer
def test_pipes_and_devices_stay_what_they_are(start: Start, writer: str) -> None:
    os.mkfifo("pipe")
    process = start(*WRITERS[writer], "pipe")
    write(process, RECORDS)
    assert process.stdin
    process.stdin.close()
    assert_whole(writer, Path("pipe").read_bytes())
    assert process.wait(PATIENCE) == 0
    assert Path("pipe").is_fifo()
    assert_refused(ask(*WRITERS[writer], "/dev/full", data=RECORDS), "No space left")


@pytest.mark.parametrize(("last", "status"), [(b"", 0), (b"bad\n", 1)])
def test_the_reader_of_a_pipe_hears_of_no_result(start: Start, last: bytes, status: int) -> None:
    os.mkfifo("pipe")
    process = start("reduce", "--output", "pipe")
    write(process, b"\n" * (2**20 + 1))
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert finish(process, last).returncode == status
        assert select.select([pipe], [], [], 0)[0]
        assert pipe.read() == b""


def test_stats_replace_only_stats() -> None:
    before = {"a.tsv": RECORDS, "b.tsv": RECORDS, "c.json": b'{"seconds": 3}\n'}
    for name, content in before.items():
        Path(name).write_bytes(content)
    assert_refused(ask("reduce", "--stats", "a.tsv", "b.tsv"), "--stats would overwrite a.tsv")
    assert_refused(ask("reduce", "--stats", "c.json", "b.tsv"), "--stats would overwrite c.json")
    assert files() == before
    Path("stats").touch()
    for arguments in (["reduce", "a.tsv"], [*ALLREDUCE, "a.tsv", "-"], ["wordcount", "a.tsv"]):
        output(ask(*arguments, "--stats", "stats"))
    assert json.loads(Path("stats").read_text())["tuples_in"] == 6


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reduce --output in in", "in is an input"),
        ("reduce --output link in", "in is an input"),
        ("reduce --output in < in", "(standard input) is an input"),
        ("reduce --stats in in", "in is an input"),
        ("reduce in >> in", "in is an input"),
        ("wordcount < in >> link", "(standard input) is an input"),
        ("reduce --output /dev/stdout in >> in", "in is an input"),
        ("reduce --key-file old --output old in", "old is an input"),
        ("reduce --output new --stats ./new in", "both"),
        ("reduce --output old --stats old in", "both"),
        ("reduce --stats old in >> old", "both"),
        (f"{' '.join(ALLREDUCE)} in - >> in", "in is an input"),
        (f"{' '.join(ALLREDUCE)} --stats new in new", "both"),
        (f"{' '.join(ALLREDUCE)} --stats old old new", "old is an input"),
    ],
)
def test_one_file_has_one_use(line: str, cause: str) -> None:
    Path("in").write_bytes(RECORDS)
    Path("old").write_bytes(EARLIER)
    Path("link").symlink_to("in")
    before = files()
    command = ["sh", "-c", f'"$ASK_COMMAND" {line}']
    assert_refused(subprocess.run(command, capture_output=True, check=False), cause)
    assert files() == before


@pytest.mark.parametrize(("mode", "earlier"), [("wb", b""), ("ab", b""), ("ab", b"earlier\n")])
def test_a_failed_write_to_standard_output_is_taken_back(mode: str, earlier: bytes) -> None:
    Path("out").write_bytes(earlier)
    with Path("out").open(mode) as out:
        finished = ask("reduce", data=MANY_KEYS, stdout=out, preexec_fn=limit_file_size(500_000))
    assert_refused(finished, "cannot write the result")
    assert Path("out").read_bytes() == earlier


@pytest.mark.parametrize("shares_descriptor", [False, True])
def test_the_lines_of_others_are_not_taken_back(start: Start, shares_descriptor: bool) -> None:
    """Lines are appended for as long as the command writes."""
    data = as_tsv((b"%0400d" % n, 1) for n in range(50_000))
    Path("in").write_bytes(data)
    limit = limit_file_size(len(data) - 1)
    lines = 0
    with Path("log").open("ab", buffering=0) as log:
        process = start("reduce", "--threads", 1, "in", stdout=log, preexec_fn=limit)
        while process.poll() is None:
            if Path("log").stat().st_size:
                with Path("log").open("ab", buffering=0) as own:
                    (log if shares_descriptor else own).write(b"other\n")
                lines += 1
    assert process.returncode == 1
    assert Path("log").read_bytes().count(b"other\n") == lines


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("reduce --output out.csv", b"a,33\n"),
        ("reduce --format tsv --output out.jsonl", b'{"key":"a","value":33}\n'),
        ("reduce --output-format tsv --output out.csv", RESULT),
        ("wordcount --top 1 --format tsv --output out.csv", b"a\t3\n"),
    ],
)
def test_the_name_of_the_output_implies_its_format(arguments: str, expected: bytes) -> None:
    assert output(ask(*arguments.split(), data=RECORDS)) == b""
    assert list(files().values()) == [expected]
