import sys
from pathlib import Path

import pytest
from manual import SOURCE, Manual
from toolchain import BUILD_DIR, cmake_build, run

sys.path.append(str(SOURCE / "tests/cli"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved, so that no absolute path in it can work."""
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD_DIR, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


@pytest.fixture(scope="module")
def manual() -> Manual:
    return Manual(SOURCE)


@pytest.fixture(scope="module")
def examples(prefix: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    build = tmp_path_factory.mktemp("examples")
    return cmake_build(SOURCE / "examples", build, f"-DCMAKE_PREFIX_PATH={prefix}")
