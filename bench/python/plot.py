"""Usage: plot.py RESULTS FOLDER

Draws the manual's charts from the tables of a Markdown page.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

Row = dict[str, str]
WINS, LOSES = "#2b6ca3", "#dd9a4b"
TICKS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)


@dataclass(frozen=True)
class Bar:
    """It shows the least favourable of the rows that have all of these cells."""

    label: str
    table: str
    cells: tuple[str, ...]
    column: str = "speed-up"


def _file(label: str, row: str) -> Bar:
    return Bar(label, "Sums of a file", (row,))


def _spark(label: str, table: str, row: str) -> Bar:
    return Bar(label, table, (row, "best"))


def _incast(label: str, program: str, column: str = "speed-up") -> Bar:
    return Bar(label, "The incast with delay", (program,), column)


def _hub(label: str, program: str) -> Bar:
    return Bar(label, "A fleet's bytes at the hub", (program,), "both ways, over the leaves'")


CHARTS: dict[str, tuple[str, list[Bar]]] = {
    "files": (
        "times as fast as the faster of DuckDB and Polars",
        [
            _file("54 million words of a dictionary", "reduce-words"),
            _file("a thousand short keys", "uniform-10-short"),
            _file("a million short keys", "uniform-20-short"),
            _file("14 million short keys", "uniform-24-short"),
            _file("a thousand long keys", "uniform-10-long"),
            _file("5 million long keys, skewed", "zipf-24-long"),
            Bar("H2O's questions from CSV (DuckDB)", "H2O from CSV", ("h2o-csv, geometric mean",)),
            Bar(
                "JSON logs into windows (DuckDB)",
                "Logs into windows",
                ("logs-flat",),
                "over DuckDB",
            ),
        ],
    ),
    "python": (
        "times as fast as the fastest of pandas, Polars and DuckDB",
        [
            Bar("50 million words", "Columns in Python", ("python-words",)),
            Bar("14 million keys", "Columns in Python", ("python-uniform-24-short",)),
            Bar("H2O's questions, with strings", "H2O in memory", ("h2o-strings, geometric mean",)),
            Bar("the same with categories", "H2O in memory", ("h2o-categories, geometric mean",)),
            Bar("H2O's question 10, one row a key", "H2O in memory", ("h2o-strings-q10",)),
        ],
    ),
    "spark": (
        "times as fast as the same job without libask, in a well-tuned Spark",
        [
            _spark("word count", "Word count in Spark", "`sumByKey`"),
            _spark("a report on a million customers", "Many keys in Spark SQL", "spark-sql-report"),
            _spark("the same on narrow links", "Executors on narrow links", "`ask switch`"),
            _spark("H2O's questions", "H2O in Spark SQL", "geometric mean"),
            _spark("a hundred keys", "Any query in Spark SQL", "spark-any-few"),
            _spark("a query that stays with Spark", "Any query in Spark SQL", "spark-any-stddev"),
        ],
    ),
    "network": (
        "times as good as 8 senders that sum their own data and use TCP",
        [
            _incast("100 Mbit/s, with a switch: bytes", "`ask switch`", "fewer bytes"),
            _incast("100 Mbit/s, with a switch: time", "`ask switch`"),
            _incast("100 Mbit/s, with no switch: time", "no switch"),
            Bar("a fast link, with XDP: time", "The incast", ("rack-incast-unshaped", "`xdp`")),
            Bar(
                "a fast link, with no switch: time",
                "The incast",
                ("rack-incast-unshaped", "`none`"),
            ),
        ],
    ),
    "fleet": (
        "times fewer bytes at the receiver, with a leaf in each rack",
        [
            _hub("than shipping the logs", "the logs"),
            _hub("than shipping them with zstd", "zstd"),
            _hub("than libask with no leaves", "no leaves"),
        ],
    ),
    "allreduce": (
        "times as fast as the faster of Open MPI and Gloo",
        [
            Bar(
                "16 MiB on 8 hosts, with a switch",
                "Dense allreduce",
                ("allreduce-8", "`softswitch`"),
            ),
            Bar("the same with no switch", "Dense allreduce", ("allreduce-8", "`none`")),
            Bar(
                "PyTorch's DDP, with a switch", "Training under DDP", ("ddp-dense", "backend `ask`")
            ),
            Bar("4 bytes, 1 ms from the switch", "Allreduce by size", ("allreduce-small", "4 B")),
            Bar("4 bytes, with no delay", "Allreduce by size", ("allreduce-sizes", "4 B")),
            Bar(
                "4 bytes, on one host",
                "Allreduce by size",
                ("allreduce-one-host", "4 B"),
                "that of `none`",
            ),
        ],
    ),
}


def _rows(markdown: str) -> Iterator[tuple[str, Row]]:
    for title, text in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", markdown + "\n", re.MULTILINE):
        lines = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]
        for cells in lines[2:]:
            yield title, dict(zip(lines[0], cells, strict=True))


def _ratio(markdown: str, bar: Bar) -> float:
    medians = [
        float(row[bar.column].partition("\N{MULTIPLICATION SIGN}")[0].replace(",", ""))
        for title, row in _rows(markdown)
        if title == bar.table and set(bar.cells) <= set(row.values())
    ]
    if not medians:
        raise SystemExit(f"no row {bar.cells} in the table {bar.table!r}")
    return min(medians)


def _draw(markdown: str, unit: str, bars: Sequence[Bar], path: Path) -> None:
    figure = Figure(figsize=(7.6, 0.7 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    ratios = [_ratio(markdown, bar) for bar in bars]
    colours = [WINS if ratio >= 1 else LOSES for ratio in ratios]
    drawn = axes.barh([bar.label for bar in bars], [r - 1 for r in ratios], left=1, color=colours)
    labels = [f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}" for ratio in ratios]
    axes.bar_label(drawn, labels, padding=3, fontsize=9)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
    axes.set_xlim(min(1, *ratios) / 1.5, max(ratios) ** 1.12 * 1.3)
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    figure.supxlabel(unit, fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "libask"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    for name, (unit, bars) in CHARTS.items():
        _draw(Path(sys.argv[1]).read_text(), unit, bars, Path(sys.argv[2], f"{name}.svg"))
