"""Runs the command as a user would, and works out in Python what it should print."""

import atexit
import fcntl
import os
import random
import resource
import signal
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

PATIENCE = 120  # Seconds. Only a hang gets near it.

Finished = subprocess.CompletedProcess[bytes]
Process = subprocess.Popen[bytes]
Start = Callable[..., Process]
Record = tuple[bytes, int]
T = TypeVar("T")


def command_line(arguments: Iterable[object]) -> list[str]:
    return [os.environ["ASK_COMMAND"], *map(str, arguments)]


def environment(extra: dict[str, str] | None = None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASK_")}
    return inherited | (extra or {})


def ask(
    *arguments: object, data: bytes = b"", env: dict[str, str] | None = None, **options: Any
) -> Finished:
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(
        command_line(arguments),
        input=data,
        env=environment(env),
        timeout=PATIENCE,
        check=False,
        **options,
    )


def finish(process: Process, data: bytes = b"") -> Finished:
    stdout, stderr = process.communicate(data, timeout=PATIENCE)
    return Finished(process.args, process.returncode, stdout, stderr)


def finish_with_input_open(process: Process) -> Finished:
    process.wait(PATIENCE)
    return finish(process)


def deliver(process: subprocess.Popen[Any], number: int) -> None:
    """Sends a signal, and sees a SIGSTOP through: until the one thread that takes it gets a core,
    the others run on."""
    process.send_signal(number)
    if number == signal.SIGSTOP and process.returncode is None:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def write(process: Process, data: bytes) -> None:
    assert process.stdin
    assert process.stdin.write(data) == len(data)


def address_of(process: Process) -> str:
    assert process.stderr
    line = process.stderr.readline().decode()
    assert line.startswith("listening on "), line
    return line.split()[-1]


def free_port() -> int:
    """A port that stays free for TCP and UDP until the caller's server takes it.

    It lies below those that the system picks, and an abstract socket keeps other tests off it.
    """
    for port in range(20_000, 32_000):
        with suppress(OSError), ExitStack() as claim:
            claim.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0libask-test-port-{port}")
            for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                with socket.socket(type=kind) as probe:
                    probe.bind(("127.0.0.1", port))
            atexit.register(claim.pop_all().close)
            return port
    raise AssertionError("no port is free")


def free_address() -> str:
    return f"127.0.0.1:{free_port()}"


def output(finished: Finished) -> bytes:
    """What a quiet success printed."""
    assert (finished.returncode, finished.stderr) == (0, b"")
    return finished.stdout


def records(finished: Finished) -> list[Record]:
    *lines, rest = output(finished).split(b"\n")
    assert rest == b""
    return [(key, int(value)) for key, value in (line.split(b"\t") for line in lines)]


def totals(finished: Finished) -> dict[bytes, int]:
    printed = records(finished)
    assert len(printed) == len(dict(printed))
    return dict(printed)


def assert_refused(finished: Finished, *causes: object) -> None:
    """One line that names the causes, and no result."""
    message = finished.stderr.decode()
    assert finished.returncode in (1, 2), message
    assert not finished.stdout
    assert message.startswith("ask: ")
    assert message.endswith("\n")
    assert message[:-1].isprintable(), message
    for cause in causes:
        assert str(cause) in message


def draw_records(seed: int, count: int, key_count: int) -> list[Record]:
    """Keys of any bytes that TSV holds, short and long, with values short and long."""
    dice = random.Random(seed)
    alphabet = bytes(set(range(256)) - set(b"\t\n"))
    sizes = [1, 2, 3, 4, 5, 8, 9, 16, 17, 40]
    keys = [
        b"k"[: i % 2] + bytes(dice.choices(alphabet, k=sizes[i % 10])) for i in range(key_count)
    ]
    drawn = [(key, dice.randrange(-(2**40), 2**40) >> dice.randrange(41)) for key in keys]
    return [(b"first", 1), *dice.choices(drawn, k=count // 2)] + [
        (key, dice.randrange(-99, 100)) for key in dice.choices(keys, k=count // 2)
    ]


def as_tsv(rows: Iterable[Record]) -> bytes:
    return b"".join(b"%s\t%d\n" % row for row in rows)


def aggregate(rows: list[Record], op: str = "sum") -> dict[bytes, int]:
    if op == "count":
        return dict(Counter(key for key, _ in rows))
    if op in ("min", "max"):
        return dict(sorted(rows, key=lambda row: row[1], reverse=op == "min"))
    sums: Counter[bytes] = Counter()
    for key, value in rows:
        sums[key] += value
    return dict(sums)


def draw_text(seed: int, count: int) -> bytes:
    dice = random.Random(seed)
    vocabulary = [b"%x" % (n * n * n) + b"\xc3\xa9\0"[: n % 4] for n in range(5000)]
    words = dice.choices(vocabulary, [1 / (n + 1) for n in range(5000)], k=count)
    gaps = dice.choices([b" ", b" ", b"\n", b"\r\n", b"\t", b"\v", b"\f", b"   "], k=count)
    return b"".join(word + gap for word, gap in zip(words, gaps, strict=True))


def eventually(look: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def visit(process: Process, folder: str, look: Callable[[Path], T]) -> list[T]:
    """Looks at each thread ("task") or descriptor ("fd"), but for those that end meanwhile."""
    seen = []
    for entry in Path(f"/proc/{process.pid}/{folder}").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            seen.append(look(entry))
    return seen


def threads_named(process: Process, name: str) -> list[int]:
    threads = visit(process, "task", lambda each: (int(each.name), (each / "comm").read_text()))
    return [thread for thread, its_name in threads if its_name == f"{name}\n"]


def open_files(process: Process) -> list[str]:
    return visit(process, "fd", os.readlink)


def limit_file_size(size: int) -> Callable[[], None]:
    """For preexec_fn."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@contextmanager
def full_pipe() -> Iterator[int]:
    """The end to write to. Nobody reads the other."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    try:
        yield writer
    finally:
        os.close(reader)
        os.close(writer)
