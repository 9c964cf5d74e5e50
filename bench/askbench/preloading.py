"""An unchanged MPI program with libask-mpi.so preloaded, beside itself without, and Gloo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from askrack.cable import Quality

from .allreduce import FAST_LINKS
from .lab import Lab
from .orders import KIB, MIB, show_times, time_calls, title_of_size, warm_up
from .process import say
from .report import RATIO, at_least, ratios
from .teams import ALWAYS, AT_SWITCH, GLOO, MPI, PEERS, PRELOADED, Layout, open_field

TURNS = 2  # In each repeat, since these ratios lie close to their targets.


@dataclass(frozen=True)
class Row:
    layout: Layout
    program: str = PRELOADED
    sizes: Sequence[int] = (4, KIB, 256 * KIB, 4 * MIB)
    target: float = 0.95


ROWS = {
    "mpi-always": Row(Layout(1, ranks_a_host=2), ALWAYS, [16 * MIB], 1),
    "mpi-default-2-ranks": Row(Layout(1, ranks_a_host=2), sizes=(4, KIB, 256 * KIB, 16 * MIB)),
    "mpi-default-4-ranks": Row(Layout(1, ranks_a_host=4)),
    "mpi-default-unshaped": Row(Layout(4, Quality(offloads=True))),
    "mpi-default-4x2": Row(Layout(4, FAST_LINKS, ranks_a_host=2)),
    "mpi-default-switch": Row(Layout(4, FAST_LINKS), AT_SWITCH),
}
COLUMNS = (
    "row",
    "size",
    *PEERS,
    "its algorithm",
    "preloaded",
    "target",
    "against Open MPI",
    "against the faster",
)


def beside_plain_mpi(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        row = ROWS[name]
        with open_field(lab, row.layout, (*PEERS, row.program)) as field:
            warm_up(lab, field)
            for size in row.sizes:
                algorithm, times = time_calls(lab, field, size, TURNS)
                faster = [min(turn) for turn in zip(times[GLOO], times[MPI], strict=True)]
                yield [
                    name,
                    title_of_size(size),
                    *(show_times(times[peer]) for peer in PEERS),
                    algorithm,
                    show_times(times[row.program]),
                    f"{row.target:g}{RATIO.suffix}",
                    *(
                        at_least(RATIO, ratios(peer, times[row.program]), row.target)
                        for peer in (times[MPI], faster)
                    ),
                ]
