"""Runs programs, and measures their time and peak memory."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]
Stream = IO[bytes] | int

TIME_LIMIT_SECONDS = 1800


class BenchError(Exception):
    """A program failed, or two results differ."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


class Process:
    """A running program. Leaving its `with` block kills it and whatever it started."""

    def __init__(
        self,
        command: Command,
        settings: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = subprocess.DEVNULL,
    ) -> None:
        self._name = shlex.join(map(str, command))[:200]
        self._folder = tempfile.TemporaryDirectory(prefix="ask-bench-")
        self._errors = Path(self._folder.name, "errors")
        self._peak = Path(self._folder.name, "peak")
        inherited = {name: text for name, text in os.environ.items() if not name.startswith("ASK_")}
        self._started = time.perf_counter()
        with self._errors.open("wb") as errors:
            # GNU time calls wait4 for us: a direct child would start from Python's own peak.
            self._child = subprocess.Popen(
                ["time", "--format=%M", f"--output={self._peak}", *command],
                stdin=stdin,
                stdout=stdout,
                stderr=errors,
                env={**inherited, **(settings or {})},
                start_new_session=True,
                bufsize=0,
            )
        # Not wait(timeout), which polls, and so would add up to 50 ms to a measurement.
        self._watchdog = threading.Timer(TIME_LIMIT_SECONDS, self._kill)
        self._watchdog.start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        self._watchdog.cancel()
        with self._folder, self._child:
            self._kill()

    @property
    def stdin(self) -> IO[bytes]:
        assert self._child.stdin is not None
        return self._child.stdin

    @property
    def stdout(self) -> IO[bytes]:
        assert self._child.stdout is not None
        return self._child.stdout

    def wait(self) -> Usage:
        status = self._child.wait()
        seconds = time.perf_counter() - self._started
        if status != 0:
            raise self.failure(f"ended with status {status}")
        return Usage(seconds, int(self._peak.read_text()) * 1024)

    def wait_for_message(self, prefix: str) -> str:
        """Returns what follows `prefix` in a line of standard error, once there is such a line."""
        while self._child.poll() is None:
            _, found, rest = self._errors.read_text(errors="replace").partition(prefix)
            if found and "\n" in rest:
                return rest.partition("\n")[0]
            time.sleep(0.001)
        raise self.failure(f"ended before it said '{prefix}'")

    def failure(self, what: str) -> BenchError:
        errors = self._errors.read_text(errors="replace")[-4000:]
        return BenchError(f"{self._name} {what}\n{errors}".rstrip())

    def send_signal(self, number: signal.Signals) -> None:
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    def _kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def run_into(output: Path, command: Command, settings: Mapping[str, str] | None = None) -> Usage:
    with output.open("wb") as file, Process(command, settings, stdout=file) as process:
        return process.wait()


def output_of(command: Command, stdin: Stream = subprocess.DEVNULL) -> str:
    with Process(command, stdin=stdin, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        process.wait()
    return output.decode()
