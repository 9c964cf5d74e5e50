"""Turns repeated measurements into Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain


@dataclass(frozen=True)
class Unit:
    scale: float
    decimals: int
    suffix: str

    def number(self, value: float) -> str:
        return f"{value * self.scale:,.{self.decimals}f}"

    def show(self, value: float) -> str:
        return self.number(value) + self.suffix

    def spread(self, values: Sequence[float]) -> str:
        """The median, then the range."""
        median = self.show(statistics.median(values))
        if len(values) == 1:
            return median
        return f"{median} ({self.number(min(values))} to {self.number(max(values))})"


SECONDS = Unit(1, 2, " s")
RATIO = Unit(1, 2, "\N{MULTIPLICATION SIGN}")
PERCENT = Unit(100, 1, "%")
MEBIBYTES = Unit(2**-20, 0, " MiB")
MEGABYTES = Unit(1e-6, 2, " MB")
MILLISECONDS = Unit(1000, 0, " ms")


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """Repeat by repeat, since runs close in time share the machine's noise."""
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]


def at_least(unit: Unit, values: Sequence[float], target: float | None) -> str:
    if target is None:
        return unit.spread(values)
    return _judged(unit, values, statistics.median(values) >= target)


def at_most(unit: Unit, values: Sequence[float], target: float) -> str:
    return _judged(unit, values, statistics.median(values) <= target)


def _judged(unit: Unit, values: Sequence[float], met: bool) -> str:
    return f"{unit.spread(values)}, {'met' if met else '**missed**'}"


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Prints each row as it comes, so that a run that is stopped still shows what it measured."""
    print(f"\n### {title}\n")
    table = ""
    for cells in chain([columns, ["---"] * len(columns)], rows):
        line = f"| {' | '.join(cells)} |\n"
        print(line, end="", flush=True)
        table += line
    return table
