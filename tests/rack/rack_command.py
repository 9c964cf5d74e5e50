"""Runs scripts/rack as a user would, and looks for what it leaves behind."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from askrack import text
from askrack.backends import MIDDLES
from askrack.paths import SOURCE
from askrack.rack import why_unavailable
from harness import PATIENCE


def require(backend):
    if reason := why_unavailable() or MIDDLES[backend]().why_unavailable():
        pytest.skip(reason)
    if not text.GCIDE.exists():
        pytest.skip("dict-gcide is not installed")


def namespaces_of(process):
    return list(Path("/run/netns").glob(f"ask-{process.pid}-*"))


def descendants():
    """The commands of the processes that inherited this test's TMPDIR."""
    mark, found = f"TMPDIR={Path.cwd() / 'tmp'}\0".encode(), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (folder / "environ").read_bytes():
                found.append((folder / "cmdline").read_text().replace("\0", " "))
    return found


def _heed_signals():
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def started(*arguments, **env):
    Path("tmp").mkdir(exist_ok=True)
    command = [sys.executable, "-B", SOURCE / "scripts/rack", "--ask", os.environ["ASK_COMMAND"]]
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        env=os.environ | {"TMPDIR": str(Path.cwd() / "tmp")} | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=_heed_signals,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert (namespaces_of(process), descendants(), list(Path("tmp").iterdir())) == ([], [], [])


def run_rack(*arguments, **env):
    with started(*arguments, **env) as process:
        stdout, stderr = process.communicate(timeout=2 * PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def report(finished, words):
    """Checks the top words, and returns the rest by label."""
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    top = sorted(Counter(words).items(), key=lambda item: (-item[1], item[0]))[:10]
    assert [line.split() for line in lines[:-5]] == [[f"{n:,}", w.decode()] for w, n in top]
    labelled = dict(line.split(": ") for line in lines[-5:])
    assert labelled["exact"].startswith(f"{len(words):,} words, {len(set(words)):,} distinct")
    return labelled


def interrupt(options, number, is_due, whole_group=False):
    """Keeps signalling from that moment on, so that the cleaning up is interrupted too."""
    with started(*options) as process:
        deadline = time.monotonic() + 2 * PATIENCE
        while not is_due(process):
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.002)
        (os.killpg if whole_group else os.kill)(process.pid, number)
        while process.poll() is None:
            assert time.monotonic() < deadline
            process.send_signal(number)
            time.sleep(0.01)
        assert process.returncode == -number
        stdout, stderr = process.communicate()
        assert not stdout
        assert "Traceback" not in stderr


def has_namespaces(count):
    return lambda process: len(namespaces_of(process)) >= count


def runs(command):
    return lambda _: any(command in line for line in descendants())
