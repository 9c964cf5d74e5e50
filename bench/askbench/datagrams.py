"""io_uring beside sendmmsg and recvmmsg, with no libask."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .lab import Lab
from .process import output_of
from .report import RATIO, Unit, ratios

# Datagrams in flight, the segments of each, and their size.
ROWS = {
    "datagrams-small": ("1", "1", "64"),
    "datagrams-full": ("32", "1", "1472"),
    "datagrams-segmented": ("8", "44", "1472"),
}
RINGS = {"batched": "batched", "multishot": "multishot", "alone": "multishot, with no epoll"}
COLUMNS = ("row", "cores", "round trips a second, with sockets", *RINGS.values())
THOUSANDS = Unit(1e-3, 1, " thousand")


def beside_sockets(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    for name in names:
        for count in (1, 2):
            program = ["taskset", "-c", ",".join(cores[:count]), f"{lab.programs}/bench_datagrams"]
            rates = defaultdict(list)
            for _ in range(lab.repeats):
                for way in ("sockets", *RINGS):
                    rates[way].append(float(output_of([*program, way, *ROWS[name]])))
            shares = (RATIO.spread(ratios(rates[way], rates["sockets"])) for way in RINGS)
            yield [name, str(count), THOUSANDS.spread(rates["sockets"]), *shares]
