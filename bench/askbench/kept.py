"""The share of tuples that the switch keeps from the receiver."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ask, duckdb
from .inputs import Synthetic
from .lab import Lab
from .process import output_of
from .report import PERCENT, at_least

_BACKEND_COLUMNS = tuple(f"`{backend}`" for backend in ask.BACKENDS)
WORD_COLUMNS = ("row", "layout", "cells an array and copy", "target", *_BACKEND_COLUMNS)
SWAP_COLUMNS = (
    "row",
    "cells a copy",
    "best fixed policy",
    "it keeps",
    "design",
    "target",
    *_BACKEND_COLUMNS,
)

# The layout, the cells and the target.
WORD_ROWS = {"kept-wide": ("wide", 65536, 0.955), "kept-paper": ("paper", 8192, 0.85)}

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


def _shares(lab: Lab, options: Sequence[str], records: Path, target: float) -> Iterator[str]:
    reference = duckdb.sum_by_key(lab, records)
    for backend in ask.BACKENDS:
        shares = [
            ask.share_kept(lab, backend, options, records, reference) for _ in range(lab.repeats)
        ]
        yield at_least(PERCENT, shares, None if backend == "none" else target)


def of_words(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        layout, cells, target = WORD_ROWS[name]
        options = ["--layout", layout, "--cells", str(cells)]
        shares = _shares(lab, options, lab.inputs.gcide_words(1), target)
        yield [name, layout, f"{cells:,}", PERCENT.show(target), *shares]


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
            yield [name, f"{cells:,}", policy, *figures, *_shares(lab, options, records, target)]
