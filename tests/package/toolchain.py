"""Runs programs and CMake builds for the packaging tests."""

import os
import re
import subprocess
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ["LIBASK_BUILD_DIR"])
SMALLEST_TOTALS = {b"apple": 3 + 5, b"pear": 4}


def run(*command, **options):
    """Runs a command that must succeed."""
    done = subprocess.run(command, capture_output=True, timeout=500, check=False, **options)
    assert done.returncode == 0, (done.stdout[-2000:] + done.stderr).decode(errors="replace")
    return done


def cmake_build(source, build, *options):
    # Debug, since these builds prove the packaging, and optimizing takes most of a build's time.
    run("cmake", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Debug", *options)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    return build


def options_of(prefix: Path, command: str) -> set[str]:
    help_text = run(prefix / "bin/ask", command, "--help").stdout.decode()
    return set(re.findall(r"--[a-z-]+", help_text))


def parse_totals(output):
    records = [line.split(b"\t") for line in output.splitlines()]
    totals = {key: int(value) for key, value in records}
    assert len(totals) == len(records), "a key was printed twice"
    return totals
