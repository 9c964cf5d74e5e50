"""A release's folder has the tests of its manual, and under frozen/ what `freeze` kept of it."""

import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS / "package"), str(TESTS / "releases")]
pytest.register_assert_rewrite("frameworks", "programs", "test_doc_examples", "test_installed")

from manual import Manual  # noqa: E402
from package.conftest import prefix  # noqa: E402, F401
from test_doc_examples import shell  # noqa: E402, F401
from test_installed import start  # noqa: E402, F401
from toolchain import cmake_build  # noqa: E402

FORMER_NAMES = {
    "0.1": {
        "docs/guides/allreduce.md": "docs/allreduce.md",
        "docs/guides/byteps.md": "docs/byteps.md",
        "docs/guides/c.md": "docs/api.md",
        "docs/guides/deploying.md": "docs/deploying.md",
        "docs/guides/files.md": "docs/command.md",
        "docs/guides/network.md": "docs/command.md",
        "docs/guides/pytorch.md": "docs/pytorch.md",
        "docs/guides/spark.md": "docs/spark.md",
        "docs/internals/backends.md": "docs/backends.md",
        "docs/reference/command.md": "docs/command.md",
    }
}


@pytest.fixture(scope="module")
def manual(request: pytest.FixtureRequest) -> Manual:
    return Manual(request.path.parent / "frozen", FORMER_NAMES.get(request.path.parent.name, {}))


@pytest.fixture(scope="module", params=["rebuilt", "with its own headers"])
def examples(
    request: pytest.FixtureRequest,
    manual: Manual,
    prefix: Path,  # noqa: F811
    tmp_path_factory: pytest.TempPathFactory,
) -> Path:
    """With the release's own headers, they have its structs, as a program built back then does."""
    options = [f"-DCMAKE_PREFIX_PATH={prefix}"]
    if request.param != "rebuilt":
        options.append(f"-DCMAKE_C_FLAGS=-I{manual.root}/include")
    return cmake_build(manual.root / "examples", tmp_path_factory.mktemp("examples"), *options)
