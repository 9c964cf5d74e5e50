import fcntl
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("harness")

from harness import Process, Start, command_line, environment  # noqa: E402


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start() -> Iterator[Start]:
    """Starts the command in the background. None outlives the test."""
    with ExitStack() as running:

        def start_one(
            *arguments: object, env: dict[str, str] | None = None, **options: Any
        ) -> Process:
            options = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
            process = Process(command_line(arguments), env=environment(env), bufsize=0, **options)
            running.enter_context(process)
            running.callback(process.kill)
            if arguments[0] == "recv" and process.stdout:
                # A sender ends only once the result is written, and tests may wait for it first.
                # Users other than root are refused once they hold hundreds of pipes.
                with suppress(PermissionError):
                    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 256 << 10)
            return process

        yield start_one
