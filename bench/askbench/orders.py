"""What the ranks of a field are told to do, so that each program is timed at its best."""

import shutil
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .lab import Lab
from .prepare import SOURCE_DIR
from .process import output_of, say
from .report import Unit
from .teams import MPI, Field, Order, Team

KIB, MIB = 2**10, 2**20
F32_SIZE = 4
# Short calls are timed in a run, in which each has an array of its own.
SECONDS_OF_RUN, SECONDS_OF_TRIAL, MOST_CALLS, BYTES_OF_RUN = 0.2, 0.05, 200_000, 128 * MIB
LARGEST_SENT_WHOLE = 64 * KIB


def input_folder(lab: Lab, name: str) -> Path:
    folder = lab.scratch.parent / "allreduce" / name
    if not folder.exists():
        say(f"making the input {name}")
        draft = lab.scratch / name
        output_of([lab.torch / "bin/python", "-B", SOURCE_DIR / "bench/pytorch/arrays.py", draft])
        folder.parent.mkdir(exist_ok=True)
        shutil.move(draft, folder)
    return folder


def dense_order(lab: Lab, field: Field, size: int) -> Order:
    return Order("dense", size // F32_SIZE, input_folder(lab, f"dense-{field.layout.ranks}"))


def warm_up(lab: Lab, field: Field) -> None:
    """Connections are made, windows open, and memory is touched."""
    for team in field.teams.values():
        team.run(replace(dense_order(lab, field, MIB), calls=2))


def _lasting(seconds: float, team: Team, order: Order) -> Order:
    """With as many calls as take about that long."""
    most = max(1, min(MOST_CALLS, BYTES_OF_RUN // (order.count * F32_SIZE)))
    while order.calls < most and (taken := team.run(order) * order.calls) < seconds * 0.7:
        order = replace(order, calls=min(most, int(order.calls * seconds / taken) + 1))
    return order


def with_best_algorithm(field: Field, order: Order) -> Order:
    """Tries each of Open MPI's that can win. On links, that is none that sends a long array whole
    several times."""
    layout, team, names = field.layout, field.teams[MPI], ["default", "ring"]
    if order.kind == "sparse":
        names += ["bruck", "recursive_doubling", "neighbor"]
    else:
        names += ["segmented_ring", "rabenseifner"]
        if order.count * F32_SIZE <= LARGEST_SENT_WHOLE or not layout.links:
            names += ["recursive_doubling", "basic_linear", "nonoverlapping"]
        if layout.hosts > 1 and layout.ranks_a_host > 1:
            names += [f"two-level-{name}" for name in names]

    def trial(each: Order) -> float:
        """A short one is repeated, since an algorithm's first call makes its connections."""
        seconds = team.run(each)
        return (
            seconds if seconds * each.calls > 0.5 else min(seconds, team.run(each), team.run(each))
        )

    return min((replace(order, algorithm=name) for name in names), key=trial)


def time_calls(
    lab: Lab, field: Field, size: int, turns: int = 1
) -> tuple[str, dict[str, list[float]]]:
    """Open MPI's best algorithm, and each program's seconds for a call in each turn."""
    first = _lasting(SECONDS_OF_TRIAL, field.teams[MPI], dense_order(lab, field, size))
    best = replace(with_best_algorithm(field, first), calls=1)
    orders = {name: _lasting(SECONDS_OF_RUN, team, best) for name, team in field.teams.items()}
    times: dict[str, list[float]] = {name: [] for name in orders}
    for turn in range(lab.repeats * turns):
        for name in reversed(orders) if turn % 2 else orders:
            times[name].append(field.teams[name].run(orders[name]))
    return best.algorithm, times


def title_of_size(size: int) -> str:
    unit, name = next(each for each in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size >= each[0])
    return f"{size // unit} {name}"


def show_times(seconds: Sequence[float]) -> str:
    is_short = statistics.median(seconds) < 1e-3
    return (Unit(1e6, 2, " \N{MICRO SIGN}s") if is_short else Unit(1e3, 2, " ms")).spread(seconds)
