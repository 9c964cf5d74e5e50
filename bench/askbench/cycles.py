"""Where the cycles of one word go, beside those of only reading and splitting it."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from . import ask
from .lab import Lab
from .prepare import install_packages
from .process import Command, output_of, run_into
from .report import RATIO, SECONDS, Unit, ratios

ROWS = ("cycles",)
ALONE = "reading and splitting alone"
PROGRAMS = (ALONE, *ask.BACKENDS)
COLUMNS = ("cycles a word", ALONE, *(f"`{backend}`" for backend in ask.BACKENDS))

KERNEL, REST = "the kernel: copying the file, and fresh pages", "the C library, and the rest"
# By source file. The first pattern that matches counts.
STAGES = {
    KERNEL: (),
    "splitting words": ("input/*",),
    "checking, loading and hashing keys": ("api/push", "*/key_load", "*/lane"),
    "the combiner": ("*/combiner",),
    "packing rows and records, and the window": (
        "*/packer",
        "*/scatter",
        "*/window",
        "*/row_sender",
    ),
    "the switch": ("backends/*",),
    "merging, with the senders' long keys": (
        "*/table",
        "*/shard",
        "*/store",
        "*/receive/*",
    ),
    "pulling and printing": ("api/pull", "output/*", "number"),
    REST: (),
}
SAMPLE_NANOSECONDS = 500_000
CYCLES = Unit(1, 1, "")


def _stages_of_functions(build: Path) -> dict[str, str]:
    stages: dict[str, set[str]] = defaultdict(set)
    for path in build.glob("src/**/*.c.o"):
        source = str(path).rpartition(".dir/")[2].removesuffix(".c.o")
        matching = (name for name, files in STAGES.items() for f in files if fnmatch(source, f))
        stage = next(matching, REST)
        for function in re.findall(r" [tT] (\S+)", output_of(["nm", path])):
            stages[function].add(stage)
    return {function: found.pop() for function, found in stages.items() if len(found) == 1}


def _sample(lab: Lab, command: Command, stages: dict[str, str]) -> Counter[str]:
    """Samples by stage."""
    data = lab.scratch / "perf.data"
    every = ["--event", "cpu-clock", "--count", str(SAMPLE_NANOSECONDS), "--no-buildid"]
    run_into(lab.result, ["perf", "record", *every, "--output", data, *command])
    report = output_of(["perf", "report", "--stdio", "--fields", "sample,sym", "--input", data])
    samples: Counter[str] = Counter()
    for count, mode, function in re.findall(r"^ *(\d+) +\[(.)\] (\S+)", report, re.MULTILINE):
        samples[KERNEL if mode == "k" else stages.get(function, REST)] += int(count)
    return samples


def of_a_word(lab: Lab, _: Sequence[str]) -> Iterator[list[str]]:
    install_packages("linux-perf", "binutils")
    text, stages = lab.inputs.gcide(10), _stages_of_functions(lab.programs.parent)
    commands: dict[str, Command] = {ALONE: [lab.programs / "bench_split", text]}
    for backend in ask.BACKENDS:
        commands[backend] = [lab.programs / "ask", "wordcount", "--backend", backend, text]
    rates, seconds, samples = [], defaultdict(list), defaultdict(list)
    for _repeat in range(lab.repeats):
        words, rate = map(int, output_of(commands[ALONE]).split())
        rates.append(rate)
        for program, command in commands.items():
            samples[program].append(_sample(lab, command, stages))
            seconds[program].append(run_into(lab.result, command).seconds)
    rate = int(statistics.median(rates))
    scale = SAMPLE_NANOSECONDS * 1e-9 * rate / words

    def cycles(program: str, chosen: Sequence[str]) -> str:
        totals = (sum(run[stage] for stage in chosen) for run in samples[program])
        return CYCLES.show(scale * statistics.median(totals))

    for stage in STAGES:
        yield [stage, *(cycles(program, [stage]) for program in PROGRAMS)]
    yield [f"**all**, at {rate / 1e9:.1f} GHz", *(cycles(each, list(STAGES)) for each in PROGRAMS)]
    yield ["time", *(SECONDS.spread(seconds[program]) for program in PROGRAMS)]
    over_alone = (ratios(seconds[backend], seconds[ALONE]) for backend in ask.BACKENDS)
    yield ["that, over reading and splitting", "-", *map(RATIO.spread, over_alone)]
