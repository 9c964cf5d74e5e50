"""Peak memory, and how time and memory grow with the input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ask, duckdb
from .inputs import Synthetic, key_stream
from .lab import Lab, Outcome
from .process import Usage
from .report import MEBIBYTES, MILLISECONDS, RATIO, Unit, at_most, ratios

COLUMNS = ("row", "measure", "at most", "measured")

MEMORY_ROWS = {
    "memory-words": None,
    "memory-short": key_stream("uniform", 24, "short"),
    "memory-long": key_stream("uniform", 24, "long"),
}
BASE_BYTES = 64 << 20
BYTES_PER_KEY = 64

GROWTH_ROWS = ("growth",)
TIME_GROWTH = 11.0
MEMORY_GROWTH = 1.1  # "The same", with room for the noise in a peak.

KEYS_ROWS = ("growth-keys",)
KEYS_COLUMNS = ("keys", "time", "at most", "over the row above", "peak memory", "at most", "a key")
KEY_COUNTS = [10**power for power in range(4, 9)]
TIME_FOR_TEN_TIMES_THE_KEYS = 12.0
BYTES_PER_TINY_KEY = 32
FEWEST_KEYS_JUDGED = 10**7  # Below that, most of the memory is the process's and the combiner's.
BYTES = Unit(1, 1, " B")


def memory(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        stream = MEMORY_ROWS[name]
        records = lab.inputs.synthetic(stream) if stream else lab.inputs.gcide_words(10)
        reference = duckdb.sum_by_key(lab, records)
        keys = reference.digest.keys
        allowance = BASE_BYTES + BYTES_PER_KEY * keys + reference.digest.key_bytes

        runs = [
            ask.run_cluster(lab, "auto", [records], reference, piped=True)
            for _ in range(lab.repeats)
        ]
        sender = f"sender of {MEBIBYTES.show(records.stat().st_size)} from a pipe"
        for measure, peaks, most in (
            (sender, [run.sender_peak_bytes for run in runs], BASE_BYTES),
            (f"receiver of {keys:,} keys", [run.receiver_peak_bytes for run in runs], allowance),
        ):
            yield [name, measure, MEBIBYTES.show(most), at_most(MEBIBYTES, peaks, most)]


def _take_turns(lab: Lab, files: Sequence[Path], results: Sequence[Outcome]) -> list[list[Usage]]:
    """The runs of each file."""
    runs: list[list[Usage]] = [[] for _ in files]
    for _ in range(lab.repeats):
        for of_file, records, result in zip(runs, files, results, strict=True):
            of_file.append(ask.run(lab, "auto", ["reduce", records], result))
    return runs


def _slowdown(large: Sequence[Usage], small: Sequence[Usage]) -> list[float]:
    return ratios([run.seconds for run in large], [run.seconds for run in small])


def growth(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    [name] = names
    files = [lab.inputs.gcide_words(1), lab.inputs.gcide_words(10)]
    small, large = _take_turns(lab, files, [duckdb.sum_by_key(lab, records) for records in files])
    bigger = ratios([run.peak_bytes for run in large], [run.peak_bytes for run in small])
    for measure, factors, most in (
        ("time", _slowdown(large, small), TIME_GROWTH),
        ("peak memory", bigger, MEMORY_GROWTH),
    ):
        yield [name, measure, RATIO.show(most), at_most(RATIO, factors, most)]


def growth_in_keys(lab: Lab, _: Sequence[str]) -> Iterator[list[str]]:
    """Each key comes once, so the result must have the input's own lines."""
    streams = [Synthetic("cold-first", 30, keys, 8, 8, max_value=10_000) for keys in KEY_COUNTS]
    files = [lab.inputs.synthetic(stream) for stream in streams]
    runs = _take_turns(lab, files, [Outcome("the input", 0, lab.digest(file)) for file in files])
    for keys, these, above in zip(KEY_COUNTS, runs, [None, *runs], strict=False):
        peaks = [run.peak_bytes for run in these]
        most = TIME_FOR_TEN_TIMES_THE_KEYS
        time = [RATIO.show(most), at_most(RATIO, _slowdown(these, above), most)] if above else "--"
        each = at_most(BYTES, [peak / keys for peak in peaks], BYTES_PER_TINY_KEY)
        size = [BYTES.show(BYTES_PER_TINY_KEY), each] if keys >= FEWEST_KEYS_JUDGED else "--"
        seconds = MILLISECONDS.spread([run.seconds for run in these])
        yield [f"{keys:,}", seconds, *time, MEBIBYTES.spread(peaks), *size]
