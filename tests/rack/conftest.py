"""Racks, and tests that suit any middle on the path. RACK_MIDDLE names it, as --backend does."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

TESTS = Path(__file__).parent.parent
FOLDERS = [TESTS, TESTS / "cli", TESTS / "rack", TESTS / "system", TESTS.parent / "scripts"]
sys.path += map(str, FOLDERS)
pytest.register_assert_rewrite("backend_suite", "packets", "rack_command", "rack_jobs", "trial")

from askrack.backends import MIDDLES  # noqa: E402
from askrack.namespaces import Network  # noqa: E402
from askrack.parties import Parties  # noqa: E402
from askrack.rack import Middle, Rack, why_unavailable  # noqa: E402
from cli.conftest import _in_scratch_folder, start  # noqa: E402, F401


@pytest.fixture
def new_rack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Rack]]:
    """Makes racks that last as long as the test, or skips it."""
    with ExitStack() as networks:

        def make(middle: Middle, **options: Any) -> Rack:
            if reason := why_unavailable() or middle.why_unavailable():
                pytest.skip(reason)
            network = networks.enter_context(Network())
            return Rack(network, tmp_path_factory.mktemp("rack"), middle, **options)

        yield make


@pytest.fixture
def middle() -> Middle:
    return MIDDLES[os.environ["RACK_MIDDLE"]]()


@pytest.fixture
def rack(new_rack: Callable[..., Rack], middle: Middle) -> Rack:
    return new_rack(middle)


@pytest.fixture
def parties(rack: Rack) -> Parties:
    return Parties(rack, os.environ["ASK_COMMAND"])


@pytest.fixture
def switch(parties: Parties) -> str:
    """The address of a controller that has been started for the middle."""
    return parties.start_switch(parties.rack.middle.backend)[1]
