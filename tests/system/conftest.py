import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS / "cli"), str(TESTS.parent / "scripts")]
pytest.register_assert_rewrite("jobs", "wire")

from askrack.namespaces import Network, why_unavailable  # noqa: E402
from cli.conftest import _in_scratch_folder, start  # noqa: E402, F401
from jobs import Rack  # noqa: E402


def new_network() -> Network:
    if reason := why_unavailable():
        pytest.skip(reason)
    return Network()


@pytest.fixture
def network() -> Iterator[Network]:
    with new_network() as made:
        yield made


@pytest.fixture
def rack(network: Network, tmp_path: Path) -> Rack:
    return Rack(network, tmp_path)


@pytest.fixture(scope="module")
def shared_rack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rack]:
    with new_network() as made:
        yield Rack(made, tmp_path_factory.mktemp("rack"))
