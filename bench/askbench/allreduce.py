"""Allreduce in the rack, beside Gloo and Open MPI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from askrack.cable import Quality

from .lab import Lab
from .orders import (
    F32_SIZE,
    KIB,
    MIB,
    dense_order,
    input_folder,
    show_times,
    time_calls,
    title_of_size,
    warm_up,
    with_best_algorithm,
)
from .process import say
from .report import MEGABYTES, PERCENT, RATIO, Unit, at_least, at_most, ratios
from .teams import MPI, NONE, OURS, PEERS, SOFTSWITCH, Field, Layout, Order, open_field

TIME = Unit(1000, 1, " ms")
SHARE = Unit(1, 3, RATIO.suffix)
# Without offloads, carrying each frame takes the cores long before it fills such a link.
FAST_LINKS, SLOW_LINKS = Quality("500mbit", offloads=True), Quality("200mbit", offloads=True)


NARROW_LINKS = Quality("25mbit", gro=True)


@dataclass(frozen=True)
class Dense:
    layout: Layout
    size: int = 16 * MIB
    target: float | None = None
    sent_target: float | None = None
    no_switch_target: float | None = None


DENSE_ROWS = {
    "allreduce-4": Dense(Layout(4, FAST_LINKS), target=1.3, sent_target=1.08),
    "allreduce-8": Dense(Layout(8, SLOW_LINKS), target=1.5, sent_target=1.08),
    "allreduce-4x2": Dense(Layout(4, SLOW_LINKS, ranks_a_host=2), target=1.35, sent_target=1.1),
    **{
        f"allreduce-far-{ms}ms": Dense(
            Layout(8, NARROW_LINKS, ms), 4 * MIB, target=1.6, no_switch_target=0.95
        )
        for ms in (2, 10)
    },
    "allreduce-no-offloads": Dense(Layout(4, Quality(FAST_LINKS.rate, gro=True))),
}
DENSE_COLUMNS = ("row", "links", "program", "time", "target", "speed-up", "sent, over its array")


@dataclass(frozen=True)
class Sparse:
    input: str
    ring_target: float | None = None
    time_target: float | None = None
    bytes_target: float | None = None


SPARSE_ROWS = {
    "allreduce-sparse": Sparse("uniform", ring_target=20, time_target=1),
    "allreduce-top-k": Sparse("top-k", time_target=1.5, bytes_target=1.5),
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


@dataclass(frozen=True)
class Sizes:
    layout: Layout
    sizes: Sequence[int] = (4, KIB, 64 * KIB, MIB, 8 * MIB, 64 * MIB)
    targets: tuple[float | None, ...] = (None, None)  # With a switch, and with none.


SIZE_ROWS = {
    "allreduce-small": Sizes(Layout(8, Quality(gro=True), 2), (4, 64, KIB), (1.7, 0.9)),
    "allreduce-sizes": Sizes(Layout(4, FAST_LINKS)),
    "allreduce-one-host": Sizes(Layout(1, ranks_a_host=4)),
}
SIZE_COLUMNS = ("row", "size", *PEERS, "its algorithm", *OURS, "speed-up", "that of `none`")


@dataclass(frozen=True)
class Result:
    seconds: float
    most_sent: int = 0
    on_links: int = 0


Results = Mapping[str, Sequence[Result]]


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
        with open_field(lab, row.layout) as field:
            warm_up(lab, field)
            order = with_best_algorithm(field, dense_order(lab, field, row.size))
            results = _rounds(lab, field, {program: (program, order) for program in field.teams})
        for program, runs in results.items():
            target = {SOFTSWITCH: row.target, NONE: row.no_switch_target}.get(program)
            most_sent = row.sent_target if program == SOFTSWITCH else None
            sent = [run.most_sent / row.size for run in runs]
            yield [
                name,
                str(row.layout),
                _title(program, order),
                TIME.spread([run.seconds for run in runs]),
                ", ".join(f"{each:g}{RATIO.suffix}" for each in (target, most_sent) if each) or "-",
                at_least(RATIO, _gain(results, program, PEERS), target) if program in OURS else "-",
                at_most(SHARE, sent, most_sent) if most_sent else SHARE.spread(sent),
            ]


def _overlap(folder: Path) -> float:
    """The share of all ranks' pairs that summing removes."""
    given = sum((folder / str(rank)).stat().st_size for rank in range(SPARSE_RANKS))
    return 1 - (folder / "sums").stat().st_size / given


def _sparse_row(lab: Lab, field: Field, name: str) -> Iterator[list[str]]:
    row = SPARSE_ROWS[name]
    folder = input_folder(lab, row.input)
    length = int((folder / "length").read_text())
    order = with_best_algorithm(field, Order("sparse", length, folder))
    ring = replace(dense_order(lab, field, length * F32_SIZE), algorithm="ring")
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
    with open_field(lab, Layout(SPARSE_RANKS, SLOW_LINKS)) as field:
        warm_up(lab, field)
        for name in names:
            say(name)
            yield from _sparse_row(lab, field, name)


def _size_row(lab: Lab, field: Field, row: Sizes, size: int) -> list[str]:
    algorithm, times = time_calls(lab, field, size)
    best = [min(turn) for turn in zip(*(times[peer] for peer in PEERS), strict=True)]
    return [
        title_of_size(size),
        *(show_times(times[peer]) for peer in PEERS),
        algorithm,
        *(show_times(times[ours]) for ours in OURS),
        *(
            at_least(RATIO, ratios(best, times[ours]), target)
            for ours, target in zip(OURS, row.targets, strict=True)
        ),
    ]


def sizes(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        row = SIZE_ROWS[name]
        with open_field(lab, row.layout) as field:
            warm_up(lab, field)
            for size in row.sizes:
                yield [name, *_size_row(lab, field, row, size)]
