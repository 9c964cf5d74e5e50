"""Bad input ends with a non-zero exit, one line that names the cause, and no result."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest
from harness import (
    Process,
    Start,
    address_of,
    as_tsv,
    ask,
    assert_refused,
    deliver,
    eventually,
    finish,
    finish_with_input_open,
    free_address,
    full_pipe,
    totals,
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
        (b"a\t" + b"7" * 39 + b"\n", ":1: the value"),
        (b"a\t\x1b[2J\x9b\n", "\\x1b[2J\\x9b"),
        (b"a\t1e400\n", "between 1e-400 and 1e400"),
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
    named = ["--backend", "softswitch", "--switch", address]
    assert_refused(ask("reduce", *named, "--timeout", 0.3), address)


def test_memory_limit() -> None:
    assert_refused(ask("reduce", "--memory-limit", "256K", data=MANY_KEYS), "limit")


def test_deadline_ends_a_quiet_pipe(start: Start) -> None:
    assert_refused(finish_with_input_open(start("reduce", "--deadline", 0.2)), "deadline")


@pytest.mark.parametrize("blocked", ["stdout", "stdout stderr", "--output", "--stats"])
def test_deadline_holds_while_the_output_blocks(start: Start, blocked: str) -> None:
    Path("in").write_bytes(b"a\t1\n")
    os.mkfifo("unread")
    with full_pipe() as full:
        options = [blocked, "unread"] if blocked.startswith("--") else []
        streams = {} if options else dict.fromkeys(blocked.split(), full)
        finished = finish(start("reduce", "--deadline", 0.3, *options, "in", **streams))
    assert finished.returncode == 1
    if "stderr" not in blocked:
        assert_refused(finished, "deadline of 0.3 s")


def position_in(process: Process, path: Path) -> int:
    """How far it has read. 0 unless the file is open."""
    with suppress(FileNotFoundError):
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            if link.readlink() == path.absolute():
                return int(Path(f"/proc/{process.pid}/fdinfo/{link.name}").read_text().split()[1])
    return 0


@pytest.mark.parametrize("change", ["shrank", "rewritten", "grew"])
def test_an_input_may_only_grow_while_it_is_read(start: Start, change: str) -> None:
    """With its receiver stopped, a sender stalls in the middle of the file."""
    lines = 1_000_000
    path = Path("in")
    path.write_bytes(b"".join(b"%031d\n" % (n % 7) for n in range(70)) * (lines // 70))
    size = path.stat().st_size
    receiver = start("recv", "--listen", "127.0.0.1:0", "--task", "t")
    options = ["--task", "t", "--words", "--no-combine", "--threads", 1]
    os.mkfifo("first")
    sender = start("send", "--to", address_of(receiver), *options, "first", "in")
    with Path("first").open("wb"):  # It has joined.
        deliver(receiver, signal.SIGSTOP)
    assert eventually(lambda: position_in(sender, path)) < size
    with path.open("ab" if change == "grew" else "r+b") as file:
        if change == "shrank":
            file.truncate(size - 32)
        else:
            file.write(b"new\n" * (1 if change == "grew" else size // 4))
    receiver.send_signal(signal.SIGCONT)
    if change == "grew":
        assert sum(totals(finish(receiver)).values()) == size // 32 + 1
    else:
        assert_refused(finish(sender), "in:", change, "while it was read")
        assert_refused(finish(receiver), change)


@pytest.mark.parametrize("command", ["reduce", "info", "keygen", "--help"])
def test_full_device(command: str) -> None:
    with Path("/dev/full").open("wb") as full:
        assert_refused(ask(command, data=MANY_KEYS, stdout=full), "No space left")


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
        ("reduce --value a --value b", "--value is given twice"),
        ("reduce --op sum --op=max", "--op is given twice"),
        ("recv --senders 1 --senders 2", "--senders is given twice"),
        ("reduce --escape-formulas --no-escape-formulas", "contradict"),
        ("reduce --sort=yes", "--sort takes no value"),
        ("reduce --threads 0", "--threads"),
        ("reduce --memory-limit 9999999999T", "--memory-limit"),
        ("reduce --timeout soon", "--timeout"),
        ("reduce --delimiter ab", "--delimiter"),
        ("reduce --agg count --op sum", "does not go with --op"),
        ("reduce --agg avg:price", '"avg" is no aggregate'),
        ("reduce --agg sum:a,sum:a", "NAME="),
        ("reduce --agg max:a --type b=text", "no column of --agg"),
        ("reduce --agg sum:a --type a=text", "a sum, a mean"),
        ("reduce --output out.csv.gz", "does not compress"),
        ("reduce --format tsv --delimiter ;", "--delimiter is for CSV"),
        ("recv --value 1", "--value is not an option of `ask recv`"),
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
