"""Where a job's CPU time goes, and how much of it no number of cores can share."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from . import speed
from .lab import Lab
from .prepare import install_packages
from .process import Command, output_of, run_into
from .report import PERCENT, RATIO, SECONDS, ratios

PREFIX = "profile-"
JOBS = ("wordcount", "reduce-words", "uniform-24-short", "uniform-10-long", "zipf-24-long")
ROWS = [PREFIX + job for job in JOBS]

# By source file. The first pattern that matches counts.
STAGES = {
    "parsing": ("input/*", "records/*"),
    "loading keys": ("api/task/push", "*/key_load", "*/lane"),
    "the combiner": ("*/combiner",),
    "hash tables": ("*/agg/table", "*/long_keys"),
    "records and digests": ("*/packer", "*/scatter", "*/shard", "*/store", "*/wire/key"),
    "printing": ("api/task/pull", "output/*", "*/columns/*"),
}
# By a function on the kernel's stack. One thread at a time does all but the last.
CALLS = {
    "reading": ("vfs_read",),
    "writing": ("vfs_write",),
    "start and exit": ("bprm_execve", "do_exit"),
    "fresh pages": ("handle_mm_fault",),
}
SERIAL_STAGES = list(CALLS)[:-1]
SERIAL_FUNCTIONS = "count_byte*"  # The reader numbers the lines under its lock.
REST = "the rest"
ALL_STAGES = (*STAGES, *CALLS, REST)
COLUMNS = ("row", "time", *ALL_STAGES, "serial share", "all cores against one")


def _stages_of_functions(build: Path) -> dict[str, str]:
    stages: dict[str, set[str]] = defaultdict(set)
    for path in build.glob("src/**/*.c.o"):
        source = str(path).rpartition(".dir/")[2].removesuffix(".c.o")
        matching = (name for name, files in STAGES.items() for f in files if fnmatch(source, f))
        stage = next(matching, REST)
        for function in re.findall(r" [tT] (\S+)", output_of(["nm", path])):
            stages[function].add(stage)
    return {function: found.pop() for function, found in stages.items() if len(found) == 1}


def _stacks(lab: Lab, command: Command) -> Iterator[list[str]]:
    """The functions of each sample, innermost first."""
    data = lab.scratch / "perf.data"
    every = ["--event", "cpu-clock", "--count", "250000", "--no-buildid", "-g"]
    run_into(lab.result, ["perf", "record", *every, "--output", data, *command])
    lab.result.unlink()
    for sample in output_of(["perf", "script", "--fields", "ip,sym", "-i", data]).split("\n\n"):
        if stack := re.findall(r"^\s*\w+ (\S+)", sample, re.MULTILINE):
            yield stack


def _profile(lab: Lab, command: Command, stages: dict[str, str]) -> list[str]:
    samples: Counter[str] = Counter()
    serial = 0
    for _ in range(lab.repeats):
        for stack in _stacks(lab, command):
            calls = (name for name, functions in CALLS.items() if set(functions) & set(stack))
            stage = next(calls, stages.get(stack[0], REST))
            samples[stage] += 1
            serial += stage in SERIAL_STAGES or fnmatch(stack[0], SERIAL_FUNCTIONS)
    counts = [*(samples[stage] for stage in ALL_STAGES), serial]
    return [PERCENT.show(count / samples.total()) for count in counts]


def of_jobs(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    install_packages("linux-perf", "binutils")
    stages = _stages_of_functions(lab.programs.parent)
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    for name in names:
        command = [lab.programs / "ask", *speed.arguments_of(lab, name.removeprefix(PREFIX))]
        alone: list[float] = []
        together: list[float] = []
        for _ in range(lab.repeats):
            for seconds, prefix in ((alone, one_core), (together, [])):
                seconds.append(run_into(lab.result, [*prefix, *command]).seconds)
                lab.result.unlink()
        shares = _profile(lab, command, stages)
        yield [name, SECONDS.spread(together), *shares, RATIO.spread(ratios(alone, together))]
