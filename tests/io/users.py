"""Users that a test takes on. They need no entry in /etc/passwd."""

import subprocess
from typing import Any

import pytest
from harness import PATIENCE, Finished, command_line, environment

ROOT, ALICE, BOB, NOBODY = 0, 61001, 61002, 65534


def as_user(uid: int) -> dict[str, Any]:
    return {"user": uid, "group": uid, "extra_groups": []}


def ask_inside(wrapper: list[str], *arguments: object, **options: Any) -> Finished:
    """Runs the command in the namespaces that `wrapper` makes, or skips the test."""
    options |= {"env": environment(), "input": b"a\t1\n", "capture_output": True}
    trial = subprocess.run([*wrapper, "true"], timeout=PATIENCE, check=False, **options)
    if trial.returncode:
        pytest.skip(f"this system refuses the namespace: {trial.stderr.decode().strip()}")
    command = [*wrapper, *command_line(arguments)]
    return subprocess.run(command, timeout=PATIENCE, check=False, **options)
