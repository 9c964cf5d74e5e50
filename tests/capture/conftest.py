import shutil
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS / "p4")]

from rack.conftest import _in_scratch_folder, new_rack  # noqa: E402, F401

# isort: split
from askrack.namespaces import Network, why_unavailable  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def _has_tshark():
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")


@pytest.fixture(scope="module")
def host():
    """A namespace with only loopback, which carries a batch of frames whole."""
    if reason := why_unavailable():
        pytest.skip(reason)
    with Network() as network:
        host = network.add_unplugged_host("alone")
        host.ip("link set lo mtu 1500")
        yield host
