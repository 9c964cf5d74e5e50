"""Usage: plot.py PAGE PICTURE

Draws the headline figures from the tables of a Markdown page.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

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
    Headline("sumByKey / reduceByKey", "Word count in Spark", ("`sumByKey`, `{}`",), "speed-up"),
    Headline("incast, slow link / TCP", "The incast", ("rack-incast-32", "`{}`"), "speed-up"),
    Headline("incast, unshaped / TCP", "The incast", ("rack-incast-unshaped", "`{}`"), "speed-up"),
    Headline("allreduce, 8 ranks / MPI", "Dense allreduce", ("allreduce-8", "`{}`"), "speed-up"),
)
COLOURS = {"softswitch": "#2b6ca3", "none": "#b9b9b9"}


def _rows(markdown: str) -> Iterator[tuple[str, Row]]:
    for title, text in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", markdown + "\n", re.MULTILINE):
        lines = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]
        for cells in lines[2:]:
            yield title, dict(zip(lines[0], cells, strict=True))


def _ratio(markdown: str, headline: Headline, backend: str) -> float:
    wanted = {cell.format(backend) for cell in headline.cells}
    for title, row in _rows(markdown):
        if title == headline.table and wanted <= set(row.values()):
            return float(row[headline.column.format(backend)].split("\N{MULTIPLICATION SIGN}")[0])
    raise SystemExit(f"no row {sorted(wanted)} in the table {headline.table!r}")


def draw(markdown: str, path: Path) -> None:
    figure = Figure(figsize=(7.6, 0.9 + 0.42 * len(HEADLINES)), layout="constrained")
    axes = figure.subplots()
    for shift, (backend, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        ratios = [_ratio(markdown, headline, backend) for headline in HEADLINES]
        places = [place + shift for place in range(len(ratios))]
        widths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(places, widths, 0.38, left=1, color=colour, label=backend)
        axes.bar_label(bars, [f"{ratio:.2g}" for ratio in ratios], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(0.33, 70)
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
    axes.set_yticks(range(len(HEADLINES)), [headline.label for headline in HEADLINES])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("times as fast as the peer, on two cores")
    axes.legend(title="backend", loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "libask"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(Path(sys.argv[1]).read_text(), Path(sys.argv[2]))
