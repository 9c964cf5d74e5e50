"""What a switch spares the receiver and its link, in the rack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .inputs import Ids
from .lab import Lab
from .process import say
from .race import (
    BASELINE,
    GATEWAYS,
    NONE,
    ON_RECEIVER,
    SENDERS,
    Result,
    Track,
    make_job,
    open_tracks,
    rounds,
)
from .report import MEGABYTES, MILLISECONDS, PERCENT, RATIO, SECONDS, Unit, at_least, ratios

INCAST_KEYS, INCAST_TUPLES = 2**16, 5_000_000
INCAST_BYTES_TARGET, INCAST_TIME_TARGET = 4.0, 3.0

HOT_KEYS, HOT_TUPLES = 9000, 2_500_000
HOT_BYTES_TARGET, HOT_CPU_TARGET = 10.0, 0.85

GOODPUT_SENDERS, GOODPUT_TUPLES, GOODPUT_RATE = (1, 2, 4, 8), 300_000, "20mbit"
GOODPUT_TARGET = 0.85

MEGABITS = Unit(8e-6, 1, " Mbit/s")


@dataclass(frozen=True)
class Incast:
    key_size: int
    rate: str | None
    shared: bool = True
    has_targets: bool = False

    def streams(self) -> list[Ids]:
        step = 0 if self.shared else INCAST_KEYS
        return [
            Ids("zipf", self.key_size, INCAST_KEYS, rank * step, INCAST_TUPLES, rank)
            for rank in range(SENDERS)
        ]


INCAST_ROWS = {
    "rack-incast-32": Incast(4, "10mbit", has_targets=True),
    "rack-incast-64": Incast(8, "10mbit", has_targets=True),
    "rack-incast-100mbit": Incast(4, "100mbit"),
    "rack-incast-unshaped": Incast(4, None),
    "rack-unshared-100mbit": Incast(4, "100mbit", shared=False),
    "rack-unshared-unshaped": Incast(4, None, shared=False),
}
INCAST_COLUMNS = (
    "row",
    "link",
    "program",
    "to the receiver",
    "from it",
    "time",
    "target",
    "fewer bytes",
    "speed-up",
)

HOT_ROWS = ("rack-hot",)
HOT_COLUMNS = (
    "row",
    "backend",
    "to the receiver",
    "from it",
    "time",
    "receiver's CPU",
    "machine's CPU",
    "target",
    "fewer bytes",
    "less receiver's CPU",
    "less machine's CPU",
)

GOODPUT_ROWS = ("rack-goodput",)
GOODPUT_COLUMNS = (
    "row",
    "backend",
    *(f"{count} sending" for count in GOODPUT_SENDERS),
    "target",
    "lowest over highest",
)


def _gain(
    reference: Sequence[Result], ours: Sequence[Result], cost: Callable[[Result], float]
) -> list[float]:
    return ratios([cost(result) for result in reference], [cost(result) for result in ours])


def _saving(
    reference: Sequence[Result], ours: Sequence[Result], cost: Callable[[Result], float]
) -> list[float]:
    return [1 - 1 / gain for gain in _gain(reference, ours, cost)]


def _traffic_and_time(results: Sequence[Result]) -> list[str]:
    return [
        MEGABYTES.spread([result.bytes_in for result in results]),
        MEGABYTES.spread([result.bytes_out for result in results]),
        SECONDS.spread([result.seconds for result in results]),
    ]


def _hot_streams(senders: int, tuples: int) -> list[Ids]:
    return [Ids("uniform", 4, HOT_KEYS, 0, tuples, rank) for rank in range(senders)]


def _against_baseline(
    baseline: Sequence[Result], ours: Sequence[Result], judged: bool
) -> list[str]:
    fewer = _gain(baseline, ours, lambda result: result.link_bytes)
    faster = _gain(baseline, ours, lambda result: result.seconds)
    targets = f"{INCAST_BYTES_TARGET:g}{RATIO.suffix}, {INCAST_TIME_TARGET:g}{RATIO.suffix}"
    return [
        targets if judged else "-",
        at_least(RATIO, fewer, INCAST_BYTES_TARGET if judged else None),
        at_least(RATIO, faster, INCAST_TIME_TARGET if judged else None),
    ]


def incast(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    with open_tracks(lab, BASELINE, *GATEWAYS, NONE) as tracks:
        for name in names:
            row = INCAST_ROWS[name]
            results = rounds(lab, name, tracks, make_job(lab, row.streams(), row.rate))
            baseline, link = results.pop(BASELINE), row.rate or "unshaped"
            yield [name, link, BASELINE, *_traffic_and_time(baseline), "-", "-", "-"]
            for backend, ours in results.items():
                gains = _against_baseline(baseline, ours, row.has_targets and backend != NONE)
                yield [name, link, backend, *_traffic_and_time(ours), *gains]


def _against_none(none: Sequence[Result], ours: Sequence[Result], is_gateway: bool) -> list[str]:
    """A switch on the receiver's own interface cannot spare its link."""
    fewer = _gain(none, ours, lambda result: result.link_bytes)
    less_cpu = _saving(none, ours, lambda result: result.receiver_cpu_seconds)
    bytes_target = f"{HOT_BYTES_TARGET:g}{RATIO.suffix}" if is_gateway else "-"
    return [
        f"{bytes_target}, {HOT_CPU_TARGET:.0%}",
        at_least(RATIO, fewer, HOT_BYTES_TARGET if is_gateway else None),
        at_least(PERCENT, less_cpu, HOT_CPU_TARGET),
        PERCENT.spread(_saving(none, ours, lambda result: result.machine_cpu_seconds)),
    ]


def hot_keys(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    job = make_job(lab, _hot_streams(SENDERS, HOT_TUPLES), None, combine=False)
    with open_tracks(lab, *GATEWAYS, ON_RECEIVER, NONE) as tracks:
        results = rounds(lab, name, tracks, job)
    for backend, ours in results.items():
        yield [
            name,
            backend,
            *_traffic_and_time(ours),
            MILLISECONDS.spread([result.receiver_cpu_seconds for result in ours]),
            MILLISECONDS.spread([result.machine_cpu_seconds for result in ours]),
            *(
                ["-"] * 4
                if backend == NONE
                else _against_none(results[NONE], ours, backend in GATEWAYS)
            ),
        ]


def _goodput_of(lab: Lab, backend: str, track: Track, senders: int) -> float:
    """`none` slows down with each sender, so its senders share the tuples to save time."""
    tuples = GOODPUT_TUPLES // (senders if backend == NONE else 1)
    job = make_job(lab, _hot_streams(senders, tuples), GOODPUT_RATE, GOODPUT_RATE, combine=False)
    return tuples * (job.key_size + 4) / track.race(job).seconds


def goodput(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    with open_tracks(lab, *GATEWAYS, NONE) as tracks:
        for backend, track in tracks.items():
            say(f"{name}, {backend}")
            curves = [
                [_goodput_of(lab, backend, track, senders) for senders in GOODPUT_SENDERS]
                for _ in range(lab.repeats)
            ]
            target = None if backend == NONE else GOODPUT_TARGET
            yield [
                name,
                backend,
                *(MEGABITS.spread(rates) for rates in zip(*curves, strict=True)),
                PERCENT.show(target) if target else "-",
                at_least(PERCENT, [min(curve) / max(curve) for curve in curves], target),
            ]
