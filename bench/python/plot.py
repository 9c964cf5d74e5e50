"""Usage: plot.py PAGE PICTURE

Draws the headline figures from the tables of a Markdown page.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure, SubFigure

Row = dict[str, str]


@dataclass(frozen=True)
class Headline:
    label: str
    table: str
    cells: tuple[str, ...]  # That pick its row, with "{}" for the backend.
    column: str = "`{}` speed-up"


HEADLINES = (
    Headline("word count / Spark", "Word count against Spark", ("wordcount", "Spark reduceByKey")),
    Headline("sums of words / DuckDB", "Sums against DuckDB", ("reduce-words",)),
    Headline("sums of 14.5 million keys / DuckDB", "Sums against DuckDB", ("uniform-24-short",)),
    Headline("Arrow column / fastest peer", "Columns in Python", ("python-words",)),
    Headline("incast, unshaped / TCP", "The incast", ("rack-incast-unshaped", "`{}`"), "speed-up"),
    Headline("allreduce, 8 ranks / MPI", "Dense allreduce", ("allreduce-8", "`{}`"), "speed-up"),
)
BLUE, GREY, ORANGE = "#2b6ca3", "#b9b9b9", "#dd9a4b"
COLOURS = {"softswitch": BLUE, "none": GREY}

INCAST_TABLE = "The incast with delay"
INCAST_PROGRAMS = {
    "TCP": ("senders that sum and use TCP", ORANGE),
    "TCP with a merger": ("the same, with a merger on the way", ORANGE),
    "no switch": ("libask with no switch", GREY),
    "`ask switch`": ("libask through ask switch", BLUE),
}
INCAST_AXES = {"time": "seconds", "bytes": "MB on that link"}


def _rows(markdown: str) -> Iterator[tuple[str, Row]]:
    for title, text in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", markdown + "\n", re.MULTILINE):
        lines = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]
        for cells in lines[2:]:
            yield title, dict(zip(lines[0], cells, strict=True))


def _median(markdown: str, table: str, cells: set[str], column: str) -> float:
    for title, row in _rows(markdown):
        if title == table and cells <= set(row.values()):
            return float(re.split(r"[^\d.]", row[column])[0])
    raise SystemExit(f"no row {sorted(cells)} in the table {table!r}")


def _ratio(markdown: str, headline: Headline, backend: str) -> float:
    cells = {cell.format(backend) for cell in headline.cells}
    return _median(markdown, headline.table, cells, headline.column.format(backend))


def _draw_incast(markdown: str, figure: SubFigure) -> None:
    figure.suptitle("8 senders with shared keys, 100 Mbit/s and 10 ms from their receiver")
    labels, colours = zip(*INCAST_PROGRAMS.values(), strict=True)
    panels = figure.subplots(ncols=len(INCAST_AXES), sharey=True)
    for axes, (column, unit) in zip(panels, INCAST_AXES.items(), strict=True):
        figures = [_median(markdown, INCAST_TABLE, {name}, column) for name in INCAST_PROGRAMS]
        axes.bar_label(axes.barh(labels, figures, color=colours), fmt="%.1f", padding=3, fontsize=8)
        axes.set_xlabel(unit)
        axes.margins(x=0.2)
    panels[0].invert_yaxis()


def _draw_others(markdown: str, figure: SubFigure) -> None:
    figure.suptitle("Other jobs")
    axes = figure.subplots()
    for shift, (backend, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        ratios = [_ratio(markdown, headline, backend) for headline in HEADLINES]
        places = [place + shift for place in range(len(ratios))]
        widths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(places, widths, 0.38, left=1, color=colour, label=backend)
        axes.bar_label(bars, [f"{ratio:.2g}" for ratio in ratios], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(0.2, 70)
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
    axes.set_yticks(range(len(HEADLINES)), [headline.label for headline in HEADLINES])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("times as fast as the peer, on two cores")
    axes.legend(title="backend", loc="lower right")


def draw(markdown: str, path: Path) -> None:
    figure = Figure(figsize=(7.6, 6), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=(2, 3.4), hspace=0.05)
    _draw_incast(markdown, above)
    _draw_others(markdown, below)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "libask"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(Path(sys.argv[1]).read_text(), Path(sys.argv[2]))
