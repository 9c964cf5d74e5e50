"""libask.reduce beside pandas, Polars and DuckDB, on a table that is in memory."""

import json
import statistics
from collections.abc import Iterator, Sequence

from .inputs import key_stream
from .lab import Lab
from .prepare import SOURCE_DIR
from .process import Command, run_into, say
from .report import RATIO, SECONDS, at_least, ratios

TUPLES = 50_000_000
ROWS = {
    "python-words": None,
    "python-uniform-10-short": key_stream("uniform", 10, "short"),
    "python-uniform-20-short": key_stream("uniform", 20, "short"),
    "python-zipf-20-long": key_stream("zipf", 20, "long"),
    "python-uniform-24-short": key_stream("uniform", 24, "short"),
}
COLUMNS = ("row", "keys", "fastest peer", "its time", "libask's time", "speed-up")


def reduce(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    program: Command = [lab.peers / "bin/python", "-B", SOURCE_DIR / "bench/python/reduce.py"]
    for name in names:
        stream = ROWS[name]
        records = lab.inputs.synthetic(stream) if stream else lab.inputs.gcide_words(1)
        settings = {"PYTHONPATH": str(lab.programs.parent / "python")}
        run_into(lab.result, [*program, records, str(TUPLES), str(lab.repeats)], settings)
        found = json.loads(lab.result.read_text())
        say(f"{name}: {found}")
        times: dict[str, list[float]] = found["seconds"]
        ours = times.pop("libask")
        peer = min(times, key=lambda each: statistics.median(times[each]))
        yield [
            name,
            f"{found['keys']:,}",
            peer,
            *map(SECONDS.spread, [times[peer], ours]),
            at_least(RATIO, ratios(times[peer], ours), 1),
        ]
