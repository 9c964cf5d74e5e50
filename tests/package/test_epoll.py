"""The example of an epoll loop, against the installed package."""

import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from test_installed import random_words
from toolchain import parse_totals

Process = subprocess.Popen[bytes]
Start = Callable[..., tuple[Process, Process]]


@pytest.fixture
def start_both(prefix: Path, examples: Path) -> Iterator[Start]:
    """Starts `ask recv` and the example, which by default reads a pipe."""
    with ExitStack() as running:

        def start(*command: Any, **options: Any) -> Process:
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = subprocess.Popen(command, **{**pipes, "env": {}, **options})
            running.enter_context(process)
            running.callback(process.kill)
            return process

        def start_pair(senders: int = 1, **options: Any) -> tuple[Process, Process]:
            task = f"--listen 127.0.0.1:0 --task lines --senders {senders}"
            receiver = start(prefix / "bin/ask", "recv", *task.split())
            address = receiver.stderr.readline().split()[-1]
            return receiver, start(examples / "epoll", address, **options)

        yield start_pair


@pytest.mark.parametrize("source", ["pipe", "file"])
def test_it_counts_lines(start_both: Start, tmp_path: Path, source: str) -> None:
    """With no combiner there is more than a task holds at once, so pushes are cut short."""
    lines = [*random_words(4, 300_000), b"x" * 65535, b"no line end"]
    path = tmp_path / "lines"
    path.write_bytes(b"\n".join(lines))
    with path.open("rb") as file:
        stdin = subprocess.PIPE if source == "pipe" else file
        receiver, sender = start_both(stdin=stdin, env={"ASK_COMBINE": "0"})
    if sender.stdin:
        sender.stdin.write(path.read_bytes())
        sender.stdin.close()
    assert parse_totals(receiver.communicate(timeout=100)[0]) == Counter(lines)
    assert sender.wait(100) == 0


def falls_asleep(process: Process) -> bool:
    """Whether there soon comes a spell in which its main thread neither runs nor waits to."""
    status = Path(f"/proc/{process.pid}/status")

    def sample() -> list[str]:
        lines = status.read_text().splitlines()
        return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

    for _ in range(50):
        before = sample()
        time.sleep(0.2)
        if sample() == before and "sleeping" in before[0]:
            return True
    return False


@pytest.mark.parametrize("awaited", ["input", "verdict"])
def test_it_sleeps_until_the_task_fails(start_both: Start, awaited: str) -> None:
    receiver, sender = start_both(senders=2)
    # More than the pipe and the example hold, so that the sender has joined when this returns.
    sender.stdin.write(b"tea\n" * 100_000)
    sender.stdin.flush()
    if awaited == "verdict":
        sender.stdin.close()
    assert falls_asleep(sender)
    receiver.kill()
    assert sender.wait(100) == 1
    assert b"receiver" in sender.stderr.read()


def test_a_line_that_is_too_long_fails_the_task(start_both: Start) -> None:
    receiver, sender = start_both()
    errors = sender.communicate(b"tea\n" + b"x" * 65536 + b"\n", timeout=100)[1]
    assert (sender.returncode, b"65535" in errors.replace(b",", b"")) == (1, True)
    assert (receiver.communicate(timeout=100)[0], receiver.returncode) == (b"", 1)
