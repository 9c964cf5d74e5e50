"""Allreduce in the rack, beside Gloo and Open MPI."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from askrack.cable import Quality

from .lab import Lab
from .prepare import SOURCE_DIR
from .process import output_of, say
from .report import MEGABYTES, PERCENT, RATIO, Unit, at_least, at_most, ratios
from .teams import MPI, OURS, PEERS, SOFTSWITCH, Field, Order, open_field

KIB, MIB = 2**10, 2**20
F32_SIZE = 4
TIME, FINE_TIME = Unit(1000, 1, " ms"), Unit(1000, 3, " ms")
SHARE = Unit(1, 3, RATIO.suffix)
# Without offloads, carrying each frame takes the cores long before it fills such a link.
FAST_LINKS, SLOW_LINKS = Quality("500mbit", offloads=True), Quality("200mbit", offloads=True)


@dataclass(frozen=True)
class Dense:
    ranks: int
    links: Quality
    target: float | None


DENSE_ROWS = {
    "allreduce-4": Dense(4, FAST_LINKS, 1.3),
    "allreduce-8": Dense(8, SLOW_LINKS, 1.5),
    "allreduce-no-offloads": Dense(4, Quality(FAST_LINKS.rate, gro=True), None),
}
DENSE_SIZE, SENT_TARGET = 16 * MIB, 1.08
DENSE_COLUMNS = ("row", "links", "program", "time", "target", "speed-up", "sent, over its array")


@dataclass(frozen=True)
class Sparse:
    input: str
    ring_target: float | None = None
    time_target: float | None = None
    bytes_target: float | None = None


SPARSE_ROWS = {
    "allreduce-sparse": Sparse("uniform", ring_target=20, time_target=1),
    "allreduce-top-k": Sparse("top-k", bytes_target=1.5),
    "allreduce-disjoint": Sparse("disjoint"),
}
SPARSE_RANKS = 8
SPARSE_COLUMNS = (
    "row",
    "overlap",
    "program",
    "time",
    "on all links",
    "against the ring",
    "against the allgather",
    "fewer bytes",
)

SIZE_ROWS = {"allreduce-sizes": FAST_LINKS, "allreduce-loopback": None}
SIZE_RANKS = 4
SIZES = {
    "4 B": 4,
    "1 KiB": KIB,
    "64 KiB": 64 * KIB,
    "1 MiB": MIB,
    "8 MiB": 8 * MIB,
    "64 MiB": 64 * MIB,
}
SIZE_COLUMNS = ("row", "size", *PEERS, "its algorithm", *OURS, "speed-up", "that of `none`")
# Small calls are timed in a run, in which each has an array of its own.
MOST_CALLS, BYTES_OF_RUN = 100, 4 * MIB


@dataclass(frozen=True)
class Result:
    seconds: float
    most_sent: int = 0
    on_links: int = 0


Results = Mapping[str, Sequence[Result]]


def _input(lab: Lab, name: str) -> Path:
    folder = lab.scratch.parent / "arrays"
    if not folder.exists():
        say("training a model for its gradients")
        draft = lab.scratch / "arrays"
        output_of([lab.torch / "bin/python", SOURCE_DIR / "bench/pytorch/arrays.py", draft])
        shutil.move(draft, folder)
    return folder / name


def _dense_order(lab: Lab, ranks: int, size: int) -> Order:
    calls = max(1, min(MOST_CALLS, BYTES_OF_RUN // size))
    return Order("dense", size // F32_SIZE, _input(lab, f"dense-{ranks}"), calls)


def _with_best_algorithm(field: Field, order: Order) -> Order:
    """Tries each of Open MPI's that can win. The others send a long array whole, several times."""
    names = ["default", "ring"]
    if order.kind == "sparse":
        names += ["bruck", "recursive_doubling", "neighbor"]
    else:
        names += ["segmented_ring", "rabenseifner"]
        names += ["recursive_doubling", "basic_linear"] if order.calls > 1 else []
    return min((replace(order, algorithm=name) for name in names), key=field.teams[MPI].run)


def _warm_up(lab: Lab, field: Field, ranks: int) -> None:
    """Connections are made, windows open, and memory is touched."""
    for team in field.teams.values():
        team.run(replace(_dense_order(lab, ranks, MIB), calls=2))


def _measure(field: Field, program: str, order: Order) -> Result:
    before = field.carried_bytes()
    seconds = field.teams[program].run(order)
    links = list(zip(before, field.carried_bytes(), strict=True))
    return Result(
        seconds,
        max(new[1] - old[1] for old, new in links),
        sum(sum(new) - sum(old) for old, new in links),
    )


def _rounds(lab: Lab, field: Field, entries: Mapping[str, tuple[str, Order]]) -> Results:
    results: dict[str, list[Result]] = {label: [] for label in entries}
    for _ in range(lab.repeats):
        for label, (program, order) in entries.items():
            results[label].append(_measure(field, program, order))
    return results


def _gain(results: Results, label: str, peers: Sequence[str], cost: str = "seconds") -> list[float]:
    """Against the best of the peers in each round."""
    rounds = zip(*(results[peer] for peer in peers), strict=True)
    best = [min(getattr(result, cost) for result in each) for each in rounds]
    return ratios(best, [getattr(result, cost) for result in results[label]])


def _title(program: str, order: Order) -> str:
    return f"{program} ({order.algorithm})" if program == MPI else program


def dense(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        row = DENSE_ROWS[name]
        with open_field(lab, row.ranks, row.links) as field:
            _warm_up(lab, field, row.ranks)
            order = _with_best_algorithm(field, _dense_order(lab, row.ranks, DENSE_SIZE))
            results = _rounds(lab, field, {program: (program, order) for program in field.teams})
        for program, runs in results.items():
            target = row.target if program == SOFTSWITCH else None
            sent = [run.most_sent / DENSE_SIZE for run in runs]
            yield [
                name,
                str(row.links.rate),
                _title(program, order),
                TIME.spread([run.seconds for run in runs]),
                f"{target:g}{RATIO.suffix}, {SENT_TARGET:g}{RATIO.suffix}" if target else "-",
                at_least(RATIO, _gain(results, program, PEERS), target) if program in OURS else "-",
                at_most(SHARE, sent, SENT_TARGET) if target else SHARE.spread(sent),
            ]


def _overlap(folder: Path) -> float:
    """The share of all ranks' pairs that summing removes."""
    given = sum((folder / str(rank)).stat().st_size for rank in range(SPARSE_RANKS))
    return 1 - (folder / "sums").stat().st_size / given


def _sparse_row(lab: Lab, field: Field, name: str) -> Iterator[list[str]]:
    row = SPARSE_ROWS[name]
    folder = _input(lab, row.input)
    length = int((folder / "length").read_text())
    order = _with_best_algorithm(field, Order("sparse", length, folder))
    ring = replace(_dense_order(lab, SPARSE_RANKS, length * F32_SIZE), algorithm="ring")
    rings = {f"{peer}, dense ring": (peer, ring) for peer in PEERS if row.ring_target}
    gathers = {f"{_title(peer, order)}, allgather": (peer, order) for peer in PEERS}
    results = _rounds(lab, field, {**rings, **gathers, **{ours: (ours, order) for ours in OURS}})
    for label, runs in results.items():
        comparisons = (
            (rings, "seconds", row.ring_target),
            (gathers, "seconds", row.time_target),
            (gathers, "on_links", row.bytes_target),
        )
        yield [
            name,
            PERCENT.show(_overlap(folder)),
            label,
            TIME.spread([run.seconds for run in runs]),
            MEGABYTES.spread([run.on_links for run in runs]),
            *(
                at_least(
                    RATIO,
                    _gain(results, label, list(peers), cost),
                    target if label == SOFTSWITCH else None,
                )
                if peers and label in OURS
                else "-"
                for peers, cost, target in comparisons
            ),
        ]


def sparse(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    with open_field(lab, SPARSE_RANKS, SLOW_LINKS) as field:
        _warm_up(lab, field, SPARSE_RANKS)
        for name in names:
            say(name)
            yield from _sparse_row(lab, field, name)


def _size_row(lab: Lab, field: Field, size: int) -> list[str]:
    order = _with_best_algorithm(field, _dense_order(lab, SIZE_RANKS, size))
    results: dict[str, list[Result]] = {program: [] for program in field.teams}
    for _ in range(lab.repeats):
        for program, team in field.teams.items():
            results[program].append(Result(team.run(order)))
    unit = FINE_TIME if size < MIB else TIME
    times = {name: unit.spread([run.seconds for run in runs]) for name, runs in results.items()}
    return [
        *(times[peer] for peer in PEERS),
        order.algorithm,
        *(times[ours] for ours in OURS),
        *(RATIO.spread(_gain(results, ours, PEERS)) for ours in OURS),
    ]


def sizes(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        with open_field(lab, SIZE_RANKS, SIZE_ROWS[name]) as field:
            _warm_up(lab, field, SIZE_RANKS)
            for label, size in SIZES.items():
                yield [name, label, *_size_row(lab, field, size)]
