"""Peak memory, and how time and memory grow with the input."""

from collections.abc import Iterator, Sequence

from . import ask, duckdb
from .inputs import key_stream
from .lab import Lab
from .process import Usage
from .report import MEBIBYTES, RATIO, at_most, ratios

COLUMNS = ("row", "measure", "at most", *(f"`{backend}`" for backend in ask.BACKENDS))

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


def memory(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        stream = MEMORY_ROWS[name]
        records = lab.inputs.synthetic(stream) if stream else lab.inputs.gcide_words(10)
        reference = duckdb.sum_by_key(lab, records)
        keys = reference.digest.keys
        allowance = BASE_BYTES + BYTES_PER_KEY * keys + reference.digest.key_bytes

        piped = MEBIBYTES.show(records.stat().st_size)
        sender = [name, f"sender of {piped} from a pipe", MEBIBYTES.show(BASE_BYTES)]
        receiver = [name, f"receiver of {keys:,} keys", MEBIBYTES.show(allowance)]
        for backend in ask.BACKENDS:
            runs = [
                ask.run_cluster(lab, backend, [records], reference, piped=True)
                for _ in range(lab.repeats)
            ]
            sender.append(at_most(MEBIBYTES, [r.sender_peak_bytes for r in runs], BASE_BYTES))
            receiver.append(at_most(MEBIBYTES, [r.receiver_peak_bytes for r in runs], allowance))
        yield sender
        yield receiver


def growth(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    [name] = names
    files = [lab.inputs.gcide_words(1), lab.inputs.gcide_words(10)]
    references = [duckdb.sum_by_key(lab, records) for records in files]
    time = [name, "time", RATIO.show(TIME_GROWTH)]
    peak = [name, "peak memory", RATIO.show(MEMORY_GROWTH)]
    for backend in ask.BACKENDS:
        small: list[Usage] = []
        large: list[Usage] = []
        for _ in range(lab.repeats):
            for runs, records, reference in zip((small, large), files, references, strict=True):
                runs.append(ask.run(lab, backend, ["reduce", records], reference))
        slower = ratios([run.seconds for run in large], [run.seconds for run in small])
        bigger = ratios([run.peak_bytes for run in large], [run.peak_bytes for run in small])
        time.append(at_most(RATIO, slower, TIME_GROWTH))
        peak.append(at_most(RATIO, bigger, MEMORY_GROWTH))
    yield time
    yield peak
