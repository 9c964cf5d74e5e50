"""Builds libask and installs the peers."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .process import BenchError, Command, output_of, say

SOURCE_DIR = Path(__file__).resolve().parents[2]
RELEASE, RELEASE_COMMIT = "0.1", "a6acd7b"

# Each conda-forge package, and a program that shows it to be there.
PEERS = {"pyspark=4.1": "spark-submit", "openjdk=17": "javac", "duckdb-cli=1.5": "duckdb"}
PYTHON_PEERS = ("pandas", "polars", "python-duckdb", "pyarrow", "matplotlib-base")
TORCH_PACKAGES = ("pytorch-cpu=2.14", "scikit-learn", "pyarrow")


def _run_visibly(command: Command) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise BenchError(f"{command[0]} failed")


def install_packages(*packages: str) -> None:
    _run_visibly([SOURCE_DIR / "scripts/install-packages", *packages])


def spark_home(peers: Path) -> Path:
    for home in peers.glob("lib/python*/site-packages/pyspark"):
        return home
    raise BenchError(f"there is no pyspark package in {peers}")


def build(directory: Path, peers: Path | None) -> Path:
    """Returns the folder with `ask` and the benchmarks' tools. Peers add the jar."""
    install_packages("dict-gcide", "time", "liburing-dev")
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DASK_BUILD_BENCH=ON"]
    if peers:
        options += [f"-DSPARK_HOME={spark_home(peers)}", f"-DJAVA_HOME={peers}/lib/jvm"]
    _run_visibly([SOURCE_DIR / "scripts/build", directory, *options])
    return directory / "bin"


def build_release(directory: Path) -> Path:
    """As `build`, for the last release, whose source comes from this repository's history."""
    if not (directory / "scripts").exists():
        directory.mkdir(exist_ok=True)
        archive = directory / "source.tar"
        _run_visibly(["git", "-C", SOURCE_DIR, "archive", "--output", archive, RELEASE_COMMIT])
        shutil.unpack_archive(archive, directory)
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DASK_BUILD_BENCH=ON"]
    _run_visibly([directory / "scripts/build", directory / "build", *options])
    return directory / "build/bin"


def install_switch_packages() -> None:
    """What the xdp and dpdk backends are built with, and what a rack is made of."""
    install_packages("clang", "libbpf-dev", "libdpdk-dev", "iproute2", "nftables", "ethtool")
    install_packages("vde-switch", "vde-wirefilter")


def install_peers(prefix: Path) -> None:
    missing = [name for name, program in PEERS.items() if not (prefix / "bin" / program).exists()]
    missing += [name for name in PYTHON_PEERS if not peer_versions(prefix, [name])]
    _install_from_conda(prefix, missing, "--peers")


def install_allreduce_peers(prefix: Path) -> None:
    """Before the build, which looks for Open MPI."""
    install_packages("openmpi-bin", "libopenmpi-dev", "iproute2", "nftables", "ethtool")
    missing = [name for name in TORCH_PACKAGES if not peer_versions(prefix, [name])]
    _install_from_conda(prefix, missing, "--torch")


def _install_from_conda(prefix: Path, missing: Sequence[str], option: str) -> None:
    if not missing:
        return
    if not shutil.which("micromamba"):
        raise BenchError(
            f"{prefix} lacks conda-forge's {', '.join(missing)}: install micromamba, "
            f"or point {option} at an environment that has them"
        )
    say(f"installing {', '.join(missing)} in {prefix}")
    verb = "install" if (prefix / "conda-meta").exists() else "create"
    channel = ["--override-channels", "-c", "conda-forge"]
    _run_visibly(["micromamba", verb, "--quiet", "--yes", "--prefix", prefix, *channel, *missing])


def peer_versions(prefix: Path, packages: Iterable[str] = PEERS) -> list[str]:
    """From conda's records, which are named PACKAGE-VERSION-BUILD.json."""
    return [
        " ".join(record.stem.rsplit("-", 2)[:2])
        for package in packages
        for record in prefix.glob(f"conda-meta/{package.partition('=')[0]}-[0-9]*.json")
    ]


def allreduce_peer_versions(prefix: Path) -> list[str]:
    versions = peer_versions(prefix, TORCH_PACKAGES[:1])
    if versions and shutil.which("ompi_info"):
        versions.append(output_of(["ompi_info", "--version"]).partition("\n")[0])
    return versions
