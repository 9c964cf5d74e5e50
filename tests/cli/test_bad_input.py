"""Bad input ends with a non-zero exit, one line that names the cause, and no result."""

import os
import resource
import socket
from pathlib import Path

import pytest
from harness import (
    Start,
    as_tsv,
    ask,
    assert_refused,
    finish_with_input_open,
    free_address,
    write,
)

MANY_KEYS = as_tsv((b"key%d" % n, n) for n in range(100_000))


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_first_bad_line_is_named(threads: int) -> None:
    # The first fault is at the end of its chunk, and every later chunk begins with one.
    good_lines = 4 * 32768 - 1
    Path("good").write_bytes(b"a\t1\n")
    Path("bad").write_bytes(b"a\t1\n" * good_lines + b"a\tx\n" * 200_000)
    finished = ask("reduce", "--threads", threads, "good", "bad")
    assert_refused(finished, f"bad:{good_lines + 1}: ", '"x"')


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\t1\nb 2\n", "(standard input):2: no tab"),
        (b"a\t9223372036854775808\n", ":1: the value"),
        (b"a\t\x1b[2J\x9b\n", "\\x1b[2J\\x9b"),
        (b"huge\t9223372036854775807\nhuge\t1\n", "huge"),
    ],
)
def test_bad_record(data: bytes, cause: str) -> None:
    assert_refused(ask("reduce", data=data), cause)


@pytest.mark.parametrize(
    ("command", "data", "cause"),
    [
        ("wordcount", b"a\nb " + b"w" * 65536, ":2: a word is longer"),
        ("reduce", b"a\t1\n" + b"w" * (2**20 + 1), ":2: the line is longer"),
        ("reduce --format csv", b'a,1\n"' + b"b,1\n" * 2**18, ":2: the line is longer"),
        ("reduce", b"a\t1\nb\tx\n", ":2: the value"),
    ],
    ids=["word", "line", "quote", "value"],
)
def test_refused_while_the_pipe_is_open(
    start: Start, command: str, data: bytes, cause: str
) -> None:
    process = start(*command.split(), "--threads", 3)
    write(process, data)
    assert_refused(finish_with_input_open(process), cause)


def test_unreadable_files() -> None:
    Path("good").write_bytes(b"a\t1\n")
    Path("folder").mkdir()
    assert_refused(ask("reduce", "good", "missing"), "missing", "No such file")
    assert_refused(ask("wordcount", "folder"), "folder", "Is a directory")
    assert_refused(ask("reduce", "two\nlines"), "two\\x0alines")
    assert_refused(ask("reduce", preexec_fn=lambda: os.close(0)), "(standard input)")


def test_unknown_backend() -> None:
    assert_refused(ask("reduce", "--backend", "abacus"), "abacus")
    assert_refused(ask("wordcount", env={"ASK_BACKEND": "abacus"}), "abacus")


def test_unknown_encoding() -> None:
    assert_refused(ask("wordcount", "--encoding", "runes"), "runes")


@pytest.mark.parametrize("command", ["recv --task t", "switch"])
def test_busy_port(command: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as owner:
        address = f"127.0.0.1:{owner.getsockname()[1]}"
        assert_refused(ask(*command.split(), "--listen", address), address, "in use")


def test_absent_peers() -> None:
    address = free_address()
    soon = ["--task", "t", "--timeout", 0.3]
    assert_refused(ask("send", "--to", address, *soon), address)
    assert_refused(ask("recv", "--listen", address, *soon), "sender")
    assert_refused(ask("reduce", "--switch", address, "--timeout", 0.3), address)


def test_memory_limit() -> None:
    assert_refused(ask("reduce", "--memory-limit", "256K", data=MANY_KEYS), "limit")


def test_deadline_ends_a_quiet_pipe(start: Start) -> None:
    assert_refused(finish_with_input_open(start("reduce", "--deadline", 0.2)), "deadline")


@pytest.mark.parametrize("command", ["reduce", "info", "keygen", "--help"])
def test_full_device(command: str) -> None:
    with Path("/dev/full").open("wb") as full:
        assert_refused(ask(command, data=MANY_KEYS, stdout=full), "No space left")


@pytest.mark.parametrize("earlier", [b"", b"earlier\n"])
def test_failed_write_is_taken_back(earlier: bytes) -> None:
    def limit_file_size() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    Path("out").write_bytes(earlier)
    with Path("out").open("ab") as out:
        finished = ask("reduce", data=MANY_KEYS, stdout=out, preexec_fn=limit_file_size)
    assert_refused(finished, "cannot write the result")
    assert Path("out").read_bytes() == earlier


@pytest.mark.parametrize("path", ["/dev/full", "missing/stats.json", "input"])
def test_unwritable_stats(path: str) -> None:
    Path("input").write_bytes(b"a\t1\n")
    assert_refused(ask("reduce", "--stats", path, "input"), path)
    assert Path("input").read_bytes() == b"a\t1\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "no command"),
        ("deduce", "deduce"),
        ("reduce --shout", "--shout"),
        ("reduce -xy", "-x"),
        ("reduce --op mean", "sum|count|min|max"),
        ("reduce --top", "--top needs a value"),
        ("reduce --top -1", "--top takes"),
        ("reduce --sort=yes", "--sort takes no value"),
        ("reduce --threads 0", "--threads"),
        ("reduce --memory-limit 9999999999T", "--memory-limit"),
        ("reduce --timeout soon", "--timeout"),
        ("reduce --delimiter ab", "--delimiter"),
        ("reduce --format jsonl", "--output-format"),
        ("reduce --format tsv --delimiter ;", "--delimiter is for CSV"),
        ("recv --key 1", "--key is not an option of `ask recv`"),
        ("reduce --sor", "did you mean --sort?"),
        ("reduce --layo wide", "did you mean --layout?"),
        ("reduce --layo=wide", "did you mean --layout?"),
        ("recv --task t", "--listen"),
        ("send --task t", "--to"),
        ("send --task t --to 127.0.0.1:1 --words --header", "--words"),
        ("info extra", "extra"),
    ],
)
def test_usage(arguments: str, cause: str) -> None:
    finished = ask(*arguments.split())
    assert_refused(finished, cause)
    assert finished.returncode == 2
