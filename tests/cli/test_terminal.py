"""What a person at a terminal sees."""

import json
import os
import pty
import re
import select
import termios
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import PATIENCE, Start, address_of, ask, finish, free_address, write

SOFTSWITCH = ("--backend", "softswitch")


class Terminal:
    def __init__(self) -> None:
        self.screen, self.device = pty.openpty()
        self.shown = b""

    def read_until(self, text: bytes) -> bytes:
        while text not in self.shown:
            assert select.select([self.screen], [], [], PATIENCE)[0], self.shown
            self.shown += os.read(self.screen, 4096)
        return self.shown

    def read_line_after(self, text: bytes) -> bytes:
        self.shown = self.read_until(text).partition(text)[2]
        return self.read_until(b"\r\n").partition(b"\r\n")[0]


@pytest.fixture
def terminal() -> Iterator[Terminal]:
    opened = Terminal()
    yield opened
    os.close(opened.screen)
    os.close(opened.device)


def test_progress_gives_way_to_the_closing_line(start: Start, terminal: Terminal) -> None:
    process = start("wordcount", *SOFTSWITCH, "--no-combine", stderr=terminal.device)
    write(process, b"word " * 100_000)
    terminal.read_until(b"read 0.5 MB\x1b[K\r")
    finished = finish(process)
    assert (finished.returncode, finished.stdout) == (0, b"word\t100000\n")
    last = terminal.read_until(b"\n").split(b"\x1b[K")[-1]
    assert re.fullmatch(rb"100000 tuples, .* kept 100\.0% from the receiver\r\n", last)


def test_progress_fits_a_narrow_terminal(start: Start, terminal: Terminal) -> None:
    termios.tcsetwinsize(terminal.device, (24, 11))
    start("recv", "--listen", "127.0.0.1:0", "--task", "t", "--senders", 2, stderr=terminal.device)
    assert b"listening on 127.0.0.1:" in terminal.read_until(b"0 of 2 sen\x1b[K\r")


@pytest.mark.parametrize("options", [[], ["--backend", "none"]])
def test_closing_line_without_a_switch(terminal: Terminal, options: list[str]) -> None:
    ask("wordcount", *options, data=b"a b", stderr=terminal.device)
    assert terminal.read_until(b"\n").endswith(b"with no switch\r\n")


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("tsv", "é\\x1b[2J\\xc2\\x9b\t1"),
        ("csv", "é\\x1b[2J\\xc2\\x9b,1"),
        ("jsonl", '{"key":"\\u00E9\\u001B[2J\\u009B","value":1}'),
    ],
)
def test_keys_cannot_drive_the_terminal(terminal: Terminal, form: str, expected: str) -> None:
    ask("wordcount", "--format", form, data="é\x1b[2J\x9b".encode(), stdout=terminal.device)
    assert terminal.read_until(b"\n").decode() == expected + "\r\n"


def test_a_formula_on_a_terminal_is_escaped_both_ways(terminal: Terminal) -> None:
    ask("wordcount", "--format", "csv", data=b"=" + b"\x01" * 300, stdout=terminal.device)
    assert terminal.read_until(b"\n") == b"'=" + b"\\x01" * 300 + b",1\r\n"


def words(form: bytes, distinct: int, count: int) -> bytes:
    return b" ".join(form % (n % distinct) for n in range(count))


@pytest.mark.parametrize(
    ("text", "cells", "cause"),
    [
        (b"short " + words(b"%040d", 10, 5000), 1024, b": keys too long"),
        (words(b"%d", 2000, 20_000), 1, b": too few cells"),
        (words(b"%d", 5000, 5000), 1, b": few keys were sent more than once"),
        (words(b"%d", 5000, 5000), 65536, b": few keys were sent more than once"),
    ],
    ids=["long", "crowded", "once-crowded", "once"],
)
@pytest.mark.parametrize("watcher", ["send", "recv"])
def test_closing_line_says_why_little_was_kept(
    start: Start, terminal: Terminal, text: bytes, cells: int, cause: bytes, watcher: str
) -> None:
    address = free_address()
    shown = {command: {} for command in ("send", "recv")} | {watcher: {"stderr": terminal.device}}
    options = ["--task", "t", *SOFTSWITCH, "--cells", cells, "--output", "/dev/null"]
    receiver = start("recv", "--listen", address, *options, **shown["recv"])
    ask(
        "send",
        "--to",
        address,
        "--task",
        "t",
        "--words",
        "--no-combine",
        data=text,
        **shown["send"],
    )
    assert finish(receiver).returncode == 0
    assert cause in terminal.read_line_after(b"from the receiver")


def test_stats_name_the_cause_too(tmp_path) -> None:
    path = tmp_path / "stats.json"
    options = [*SOFTSWITCH, "--no-combine", "--cells", 1, "--stats", path]
    ask("wordcount", *options, data=words(b"%d", 2000, 20_000))
    assert json.loads(path.read_text())["miss_cause"] == "few_cells"


def test_closing_line_says_that_there_was_no_lease(start: Start, terminal: Terminal) -> None:
    address = address_of(start("switch", "--listen", "127.0.0.1:0", "--backend", "none"))
    ask("wordcount", "--switch", address, data=b"a a", stderr=terminal.device)
    assert terminal.read_line_after(b"with no switch") == b": it gave no lease, or was lost"


def test_a_named_backend_that_did_nothing_gets_no_credit(terminal: Terminal) -> None:
    ask("wordcount", *SOFTSWITCH, "--stats", "stats", data=b"long" * 10, stderr=terminal.device)
    cause = terminal.read_line_after(b"softswitch left the work to the hosts")
    assert cause.startswith(b": keys too long")
    stats = json.loads(Path("stats").read_text())
    assert (stats["backend_asked"], stats["backend"]) == ("softswitch", "none")
