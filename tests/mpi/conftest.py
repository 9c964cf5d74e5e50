import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
pytest.register_assert_rewrite("launcher")

from launcher import Mpi  # noqa: E402


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request: pytest.FixtureRequest, tmp_path: Path) -> Mpi:
    return Mpi(request.param, tmp_path)


@pytest.fixture
def openmpi(tmp_path: Path) -> Mpi:
    return Mpi("openmpi", tmp_path)
