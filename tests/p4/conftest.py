import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS.parent / "p4/setup")]
pytest.register_assert_rewrite("bfrt_schema")

from rack.conftest import _in_scratch_folder, new_rack, parties, rack, start  # noqa: E402, F401

# isort: split
from askrack.bmv2 import Bmv2  # noqa: E402
from device_model import Model  # noqa: E402


@pytest.fixture
def middle():
    return Bmv2()


@pytest.fixture
def launch():
    """Starts a program outside any rack. None outlives the test."""
    with ExitStack() as running:

        def launch_one(command, **options):
            process = running.enter_context(subprocess.Popen(command, **options))
            running.callback(process.kill)
            return process

        yield launch_one


@pytest.fixture
def new_model(launch):
    """Starts the model of a device on loopback."""
    return lambda *options: Model(launch, "--listen", "127.0.0.1:0", *options)
