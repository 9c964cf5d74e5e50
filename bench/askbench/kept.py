"""The share of tuples that the switch keeps from the receiver."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ask, duckdb
from .inputs import Synthetic
from .lab import Lab
from .process import Command, output_of
from .report import PERCENT, at_least

WORD_COLUMNS = ("row", "settings", "merged by the senders", "target", "kept of the rest")
SWAP_COLUMNS = ("row", "cells a copy", "best fixed policy", "it keeps", "design", "target", "kept")

# The layout, the cells and the target.
UNCOMBINED_ROWS = {"kept-wide": ("wide", 65536, 0.955), "kept-paper": ("paper", 8192, 0.85)}
SENDERS = {"kept-default-1": 1, "kept-default-8": 8}
WORD_ROWS = (*SENDERS, *UNCOMBINED_ROWS)

# The stream's order, and what the best fixed policy kept in the simulation that set the target.
SWAP_ROWS = {
    "swap-shuffled": ("zipf", 0.64),
    "swap-cold-first": ("cold-first", 0.64),
    "swap-sorted": ("sorted", 0.98),
}
SWAP_MARGIN = 0.05

# The design's 4,096 cells, read as those of one copy and as those of both together.
SWAP_CELLS = (4096, 2048)
ARRAYS = 32


Counters = dict[str, float]


def _run_uncombined(lab: Lab, options: Command, records: Path) -> list[Counters]:
    reference, path = duckdb.sum_by_key(lab, records), lab.scratch / "stats.json"
    runs = []
    for _ in range(lab.repeats):
        command = ["reduce", *options, "--stats", path, records]
        ask.run(lab, "softswitch", command, reference, combine=False)
        runs.append(json.loads(path.read_text()))
    return runs


def _run_with_defaults(lab: Lab, senders: int, records: Path) -> list[Counters]:
    reference, path = duckdb.sum_by_key(lab, records), lab.scratch / "stats.json"
    output_of(["split", f"--number=l/{senders}", records, lab.scratch / f"{senders}-"])
    parts, runs = sorted(lab.scratch.glob(f"{senders}-*")), []
    for _ in range(lab.repeats):
        ask.run_cluster(lab, "auto", parts, reference, receiver_options=["--stats", path])
        runs.append(json.loads(path.read_text()))
    return runs


def _kept(runs: Sequence[Counters], target: float | None) -> str:
    return at_least(PERCENT, [run["kept"] for run in runs], target)


def of_words(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    records = lab.inputs.gcide_words(1)
    for name in names:
        if name in SENDERS:
            settings, target = "defaults", None
            runs = _run_with_defaults(lab, SENDERS[name], records)
        else:
            layout, cells, target = UNCOMBINED_ROWS[name]
            options = ["--layout", layout, "--cells", str(cells)]
            settings = f"`--no-combine {' '.join(options)}`"
            runs = _run_uncombined(lab, options, records)
        merged = PERCENT.spread([1 - run["tuples_sent"] / run["tuples_in"] for run in runs])
        yield [name, settings, merged, PERCENT.show(target) if target else "-", _kept(runs, target)]


def _best_fixed_policy(lab: Lab, records: Path, cells: int) -> tuple[float, str]:
    with records.open("rb") as stream:
        lines = output_of([lab.programs / "bench_swap_policies", str(cells)], stream).splitlines()
    return max((float(share), policy) for share, policy in (line.split("\t") for line in lines))


def of_swap_streams(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        order, designed = SWAP_ROWS[name]
        records = lab.inputs.synthetic(
            Synthetic(order, 16, rows=10_000_000, min_key_size=3, max_key_size=4, max_value=1)
        )
        for cells in SWAP_CELLS:
            simulated, policy = _best_fixed_policy(lab, records, cells)
            target = max(simulated, designed) - SWAP_MARGIN
            figures = map(PERCENT.show, (simulated, designed, target))
            # One thread, so that the switch sees the stream in its order.
            options = [
                "--layout",
                f"{ARRAYS}/0/0",
                "--cells",
                str(cells // ARRAYS),
                "--threads",
                "1",
            ]
            runs = _run_uncombined(lab, options, records)
            yield [name, f"{cells:,}", policy, *figures, _kept(runs, target)]
