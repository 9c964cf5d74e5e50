"""libask builds from its source archive, and inside another project through FetchContent."""

import gzip
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from toolchain import BUILD_DIR, SMALLEST_TOTALS, SOURCE_DIR, cmake_build, parse_totals, run


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run("cpack", "--config", BUILD_DIR / "CPackSourceConfig.cmake", "-B", folder)
    [archive] = folder.glob("libask-*.tar.gz")
    run("tar", "-xzf", archive, "-C", folder)
    return folder / archive.name.removesuffix(".tar.gz")


def test_archive_has_the_scripts_and_no_history_or_builds(unpacked):
    assert b"Usage: scripts/run" in run(unpacked / "scripts/run", "--help").stdout
    assert (unpacked / ".clang-format").is_file()
    assert not (unpacked / ".git").exists()
    assert list(unpacked.rglob("CMakeCache.txt")) == []


def test_archive_builds_a_working_command_without_the_optional_libraries(unpacked, tmp_path):
    # CMake still looks for MPI, and finds none.
    without = ["-DMPI_C_COMPILER=/bin/false", "-DASK_WITH_XDP=OFF", "-DASK_BUILD_DPDK=OFF"]
    build = cmake_build(unpacked, tmp_path / "build", *without)
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert list((tmp_path / "prefix").rglob("libask-mpi.so")) == []
    shutil.rmtree(build)
    done = run(tmp_path / "prefix/bin/ask", "wordcount", input=b"to be or not to be", env={})
    assert parse_totals(done.stdout) == {b"to": 2, b"be": 2, b"or": 1, b"not": 1}


def test_the_readmes_first_command_counts_the_dictionary(unpacked: Path, tmp_path: Path) -> None:
    dictionary = Path("/usr/share/dictd/gcide.dict.dz")
    if not dictionary.exists():
        pytest.skip("install dict-gcide")
    env = {"PATH": os.environ["PATH"], "BUILD_ROOT": str(tmp_path), "ASK_LOG": "info"}
    script, lease = unpacked / "scripts/run", rb"lease 1: \d+ cells"
    done = run(script, env=env)
    assert parse_totals(done.stdout) == Counter(gzip.decompress(dictionary.read_bytes()).split())
    assert re.search(lease, done.stderr), "the words did not go through the softswitch"

    done = run(script, "-", input=b"tea tea", env=env | {"ASK_BACKEND": "none"})
    assert (done.stdout, re.search(lease, done.stderr)) == (b"tea\t2\n", None)


def test_fetch_content_builds_from_a_git_url(unpacked, tmp_path):
    # A repository made here holds uncommitted changes too, and needs no .git in the sources.
    repository = shutil.copytree(unpacked, tmp_path / "repository")
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost")
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Import")

    consumer = Path(__file__).parent / "fetch_content"
    build = cmake_build(consumer, tmp_path / "build", f"-DLIBASK_URL={repository.as_uri()}")
    assert parse_totals(run(build / "smallest", env={}).stdout) == SMALLEST_TOTALS
    assert not (build / "CPackConfig.cmake").exists(), "libask took over its parent's packaging"


def test_readme_shows_the_smallest_example():
    example = (SOURCE_DIR / "examples/smallest.c").read_text()
    assert len(example.splitlines()) < 40
    assert f"```c\n{example}```" in (SOURCE_DIR / "README.md").read_text()
