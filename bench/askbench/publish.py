"""Puts measured tables into the results, and draws the manual's charts from them."""

import re
import subprocess
from pathlib import Path

from .prepare import SOURCE_DIR
from .process import BenchError

PAGE = SOURCE_DIR / "bench/results.md"


def replace_table(title: str, table: str) -> None:
    """The first table under the heading gives way, and the prose around it stays."""
    page = PAGE.read_text()
    pattern = rf"^### {re.escape(title)}\n(?:[^#|\n].*\n|\n)*?((?:\|.*\n)+)"
    old = re.search(pattern, page, re.MULTILINE)
    if not old:
        raise BenchError(f"{PAGE} has no table under the heading {title!r}")
    PAGE.write_text(page[: old.start(1)] + table + page[old.end(1) :])


def redraw(peers: Path) -> None:
    plotter = [peers / "bin/python", SOURCE_DIR / "bench/python/plot.py"]
    if subprocess.run([*plotter, PAGE, SOURCE_DIR / "docs/charts"], check=False).returncode:
        raise BenchError("the charts could not be drawn")
