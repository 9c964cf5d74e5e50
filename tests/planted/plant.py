#!/usr/bin/env python3
"""Plants each bug in a scratch copy of the source, and shows which test catches it."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bugs import BUGS, Bug

SOURCE = Path(__file__).resolve().parents[2]

RARE_SEEDS = (59715, 80216)

# Cheapest first. The first that fails ends the search.
SUITES = (
    ("core_tests",),
    ("ask_sim", "fleets", "0", "2000"),
    *(("ask_sim", "tasks", str(seed), str(seed + 1)) for seed in RARE_SEEDS),
    ("ask_sim", "seeds", "0", "2000", "--every-mark"),
    ("ask_sim", "hosts", "33", "2560"),
    ("api_tests",),
    ("group_tests", "--filter", "checks/*"),
    ("group_tests", "--filter", "lost_switch/*"),
    ("ask_sim", "tasks", "2000", "12000"),
    ("ask_sim", "fleets", "2000", "30000"),
)
LONGEST_SUITE_SECONDS = 300


def with_bug(text: str, bug: Bug) -> str:
    pattern = r"\s+".join(map(re.escape, bug.answer.split()))
    changed, count = re.subn(pattern, lambda _: bug.replacement, text)
    if count != 1:
        sys.exit(f'{bug.path} holds the answer to "{bug.effect}" {count} times, not once')
    return changed


def run_step(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def first_failure(build: Path) -> str | None:
    for program, *arguments in SUITES:
        run_step("cmake", "--build", build, "--parallel", "2", "--target", program)
        try:
            done = subprocess.run(
                [build / "bin" / program, *arguments],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=LONGEST_SUITE_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"{program}: it does not end"
        if done.returncode:
            named = re.search(r"(?<=\[FAIL\] )\w+::\w+|seed \d+", done.stdout + done.stderr)
            return f"{program}: {named[0] if named else f'exit status {done.returncode}'}"
    return None


def configure_copy(scratch: Path) -> Path:
    for entry in SOURCE.iterdir():
        if not entry.name.startswith((".", "build")):
            copy = shutil.copytree if entry.is_dir() else shutil.copy
            copy(entry, scratch / entry.name)
    build = scratch / "build"
    options = ("-DASK_BUILD_TESTS=ON", "-DASK_BUILD_CLI=OFF", "-DCMAKE_C_FLAGS_RELEASE=-O1")
    run_step("cmake", "-S", scratch, "-B", build, *options)
    return build


def plant_each(bugs: list[Bug], scratch: Path, build: Path) -> bool:
    if failure := first_failure(build):
        sys.exit(f"{failure} fails with no bug planted")

    print("| hazard | bug | caught by |\n| --- | --- | --- |")
    missed = 0
    for bug in bugs:
        path = scratch / bug.path
        healthy = path.read_text()
        path.write_text(with_bug(healthy, bug))
        failure = first_failure(build)
        path.write_text(healthy)
        print(f"| {bug.hazard} | {bug.effect} | {failure or 'NOTHING'} |", flush=True)
        missed += failure is None
    print(f"{len(bugs) - missed} of {len(bugs)} bugs were caught")
    return missed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hazards", nargs="*", type=int, help="only the bugs of these hazards")
    parser.add_argument("--check", action="store_true", help="check the bugs, but build nothing")
    arguments = parser.parse_args()
    bugs = [bug for bug in BUGS if bug.hazard in arguments.hazards or not arguments.hazards]
    for bug in bugs:
        with_bug((SOURCE / bug.path).read_text(), bug)
    with tempfile.TemporaryDirectory() as scratch:
        build = configure_copy(Path(scratch))
        return 0 if arguments.check or plant_each(bugs, Path(scratch), build) else 1


if __name__ == "__main__":
    sys.exit(main())
