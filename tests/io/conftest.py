import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS / "cli"), str(TESTS / "system"), str(TESTS.parent / "scripts")]

from cli.conftest import _in_scratch_folder, start  # noqa: E402, F401


@pytest.fixture
def faulty() -> dict[str, str]:
    """The variables that load system_faults.c."""
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": os.environ["ASK_SYSTEM_FAULTS"], "ASAN_OPTIONS": options}


@pytest.fixture
def public(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """The working folder, with a copy of the command that any user can run."""
    if os.geteuid() != 0:
        pytest.skip("taking on another user's id needs root")
    command = Path(os.environ["ASK_COMMAND"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        for path in [command, *command.parents[1].glob("lib/libask.so.?")]:
            shutil.copy(path, folder)
        monkeypatch.setenv("ASK_COMMAND", str(folder / command.name))
        monkeypatch.setenv("LD_LIBRARY_PATH", name)
        monkeypatch.chdir(folder)
        yield folder
