"""Aggregating on the way, over links with delay, loss and crowds."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from . import far, prepare
from .far import Crossing, Link, Program, Site, open_site, take_turns
from .inputs import Ids
from .lab import Lab
from .process import BenchError, say
from .race import Job, make_job, run_racers
from .release import last_release
from .report import MEBIBYTES, MEGABYTES, PERCENT, RATIO, SECONDS, Unit, at_least, at_most, ratios

ROUND_TRIPS_MS, LOSSES_PERCENT = (0, 2, 10, 40), (0, 0.1, 1)
BITS_A_SECOND, PEER_BYTES_A_TUPLE, SECONDS_A_RUN = 200e6, 12, 4
HOT_KEYS, SENDERS = 30_000, 8
MILLIONS = Unit(1e-6, 2, " M")

FLOW_TARGET, SENDER_MEMORY = 0.9, 128 * 2**20
FLOW_ROWS = {
    f"link-{trip}ms" + (f"-loss-{loss:g}" if loss else ""): Link("200mbit", trip, loss)
    for loss in LOSSES_PERCENT
    for trip in ROUND_TRIPS_MS
}
# The formula below makes these jobs too short to get out of slow start, so they run once more.
LONGER_FLOWS = {"link-40ms-loss-0.1-longer": 4, "link-40ms-loss-1-longer": 3}
FLOW_ROWS |= {name: FLOW_ROWS[name.removesuffix("-longer")] for name in LONGER_FLOWS}
FLOW_PROGRAMS = (far.NO_SWITCH, far.SWITCH, far.XDP)
FLOW_COLUMNS = (
    "row",
    "TCP's tuples a second",
    "target",
    *(program.name for program in FLOW_PROGRAMS),
    "sender's peak memory",
)

SHARE_TARGET = 1 / 3
SHARE_ROWS = {f"link-shared-{trip}ms": Link("200mbit", trip) for trip in ROUND_TRIPS_MS}
SHARE_COLUMNS = ("row", "target", "rows' share", "TCP's share")

COLUMNS = ("row", "program", "bytes", "time", "target", "bytes over the peer's", "time over it")
UNSHARED_BYTES_TARGET, UNSHARED_TIME_TARGET = 1.05, 1.1
UNSHARED_ROWS = {
    "link-unshared-uniform": ("uniform", 2**19, 2_000_000),
    "link-unshared-zipf": ("zipf", 2**20, 5_000_000),
}

GAIN_COLUMNS = ("row", "program", "bytes", "time", "target", "fewer bytes", "speed-up")
INCAST_ROWS, TREE_ROWS = ("link-incast",), ("link-racks",)
FEWER_BYTES_TARGET, FASTER_TARGET, MERGER_BYTES_TARGET, SHORTEST_PEER_SECONDS = 7, 5, 1.1, 5

KEPT_TARGET = 0.9
KEPT_ROWS = {"link-uuid-16": 2**16, "link-uuid-20": 2**20}
KEPT_COLUMNS = ("row", "keys", "target", "kept")

CROWD_ROWS, CROWD_COLUMNS = ("link-crowd",), ("row", "program", "bytes", "time", "result")

VETH_TARGET = 3
VETH_ROWS = ("link-veth",)
VETH_COLUMNS = ("row", f"{prepare.RELEASE}'s tuples a second", "now", "target", "speed-up")


def _seconds(runs: Sequence[Crossing]) -> list[float]:
    return [run.times.seconds for run in runs]


def _bytes(runs: Sequence[Crossing]) -> list[float]:
    return [run.bytes for run in runs]


def _bytes_and_time(name: str, program: Program, runs: Sequence[Crossing]) -> list[str]:
    return [name, program.name, MEGABYTES.spread(_bytes(runs)), SECONDS.spread(_seconds(runs))]


def _tuples_for(link: Link) -> int:
    """As many as TCP should carry in SECONDS_A_RUN, by the formula of Mathis et al."""
    rate = BITS_A_SECOND
    if link.loss_percent and link.round_trip_ms:
        segments_a_trip = 1.22 / math.sqrt(link.loss_percent / 100)
        rate = min(rate, segments_a_trip * 1448 * 8 / (link.round_trip_ms / 1000))
    return round(rate / 8 / PEER_BYTES_A_TUPLE * SECONDS_A_RUN / 10_000) * 10_000


def _hot_job(lab: Lab, tuples: int) -> Job:
    return make_job(lab, [Ids("uniform", 8, HOT_KEYS, 0, tuples, 0)], None, combine=False)


def one_flow(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        link, tuples = FLOW_ROWS[name], _tuples_for(FLOW_ROWS[name]) * LONGER_FLOWS.get(name, 1)
        distinct = make_job(lab, [Ids("distinct", 8, tuples, 0, tuples, 0)], None, combine=False)
        hot = _hot_job(lab, tuples)
        runs = [(each, distinct if each is far.NO_SWITCH else hot) for each in FLOW_PROGRAMS]
        with open_site(lab, link, senders_are_far=True) as site:
            tcp, *ours = take_turns(site, [(far.TCP, hot), *runs])
        peak = max(run.times.sender_facts["memory"] for runs in ours for run in runs)
        in_flight = BITS_A_SECOND / 8 * link.round_trip_ms / 1000
        yield [
            name,
            MILLIONS.spread([tuples / seconds for seconds in _seconds(tcp)]),
            RATIO.show(FLOW_TARGET),
            *(at_least(RATIO, ratios(_seconds(tcp), _seconds(runs)), FLOW_TARGET) for runs in ours),
            at_most(MEBIBYTES, [peak], SENDER_MEMORY + 2 * in_flight),
        ]


def _share_of_tcp(site: Site, job: Job) -> float:
    """XDP absorbs the rows, so what reaches the receiver is the TCP flow's."""
    rack = site.rack

    def carried() -> tuple[int, int]:
        return rack.port_of(rack.receiver).cable.carried_bytes()[0], site.cables[0].shaped_bytes()[
            1
        ]

    with (
        site.prepared(far.XDP, job) as rows,
        site.prepared(far.TCP, job) as flow,
        ThreadPoolExecutor() as threads,
    ):
        flow.number = 1
        runs = [threads.submit(run_racers, race) for race in (rows, flow)]
        time.sleep(1)
        before = carried()
        time.sleep(2 * SECONDS_A_RUN)
        after = carried()
        if any(run.done() and run.result() for run in runs):
            raise BenchError("one of the flows ended while their shares were measured")
        for run, race in zip(runs, (rows, flow), strict=True):
            run.result()
            race.check()
    return (after[0] - before[0]) / (after[1] - before[1])


def beside_tcp(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    job = _hot_job(lab, 24_000_000)
    for name in names:
        say(name)
        with open_site(lab, SHARE_ROWS[name], senders_are_far=True) as site:
            shares = [_share_of_tcp(site, job) for _ in range(lab.repeats)]
        yield [
            name,
            PERCENT.show(SHARE_TARGET),
            at_least(PERCENT, [1 - share for share in shares], SHARE_TARGET),
            at_least(PERCENT, shares, SHARE_TARGET),
        ]


def unshared(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    programs = (far.TCP, far.NO_SWITCH, far.SWITCH, far.XDP)
    for name in names:
        order, keys, tuples = UNSHARED_ROWS[name]
        streams = [Ids(order, 8, keys, rank * keys, tuples, rank) for rank in range(SENDERS)]
        job = make_job(lab, streams, None)
        with open_site(lab, Link(round_trip_ms=10), senders_are_far=False, hosts=SENDERS) as site:
            tcp, *ours = take_turns(site, [(program, job) for program in programs])
        yield [*_bytes_and_time(name, far.TCP, tcp), "-", "-", "-"]
        for program, runs in zip(programs[1:], ours, strict=True):
            yield [
                *_bytes_and_time(name, program, runs),
                f"{RATIO.show(UNSHARED_BYTES_TARGET)}, {RATIO.show(UNSHARED_TIME_TARGET)}",
                at_most(RATIO, ratios(_bytes(runs), _bytes(tcp)), UNSHARED_BYTES_TARGET),
                at_most(RATIO, ratios(_seconds(runs), _seconds(tcp)), UNSHARED_TIME_TARGET),
            ]


def _gains(peer: Sequence[Crossing], runs: Sequence[Crossing], *, judged: bool) -> list[str]:
    return [
        f"{RATIO.show(FEWER_BYTES_TARGET)}, {RATIO.show(FASTER_TARGET)}" if judged else "-",
        at_least(RATIO, ratios(_bytes(peer), _bytes(runs)), FEWER_BYTES_TARGET if judged else None),
        at_least(RATIO, ratios(_seconds(peer), _seconds(runs)), FASTER_TARGET if judged else None),
    ]


def incast(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    job = make_job(lab, [Ids("uniform", 8, 2**20, 0, 2**22, rank) for rank in range(SENDERS)], None)
    programs = (far.TCP, far.TCP_MERGER, far.NO_SWITCH, far.SWITCH)
    with open_site(lab, Link("100mbit", 10), senders_are_far=False, hosts=SENDERS) as site:
        results = take_turns(site, [(program, job) for program in programs])
    tcp, merger, _, ours = results
    if min(_seconds(tcp)) < SHORTEST_PEER_SECONDS:
        raise BenchError("the job is too short for the peer")
    for program, runs in zip(programs, results, strict=True):
        yield [*_bytes_and_time(name, program, runs), *_gains(tcp, runs, judged=runs is ours)]
    yield [
        *(name, f"{far.SWITCH.name}, against the merger", "-", "-"),
        RATIO.show(1 / MERGER_BYTES_TARGET),
        at_least(RATIO, ratios(_bytes(merger), _bytes(ours)), 1 / MERGER_BYTES_TARGET),
        RATIO.spread(ratios(_seconds(merger), _seconds(ours))),
    ]


def racks(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    streams = [Ids("uniform", 8, 50_000, 0, 500_000, rank) for rank in range(4 * SENDERS)]
    job = replace(make_job(lab, streams, None), settings={"BENCH_UUID_COLUMNS": "3"})
    with open_site(lab, Link(round_trip_ms=10), senders_are_far=True, hosts=4) as site:
        without, ours = take_turns(site, [(far.NO_SWITCH, job), (far.LEAVES, job)])
    yield [*_bytes_and_time(name, far.NO_SWITCH, without), "-", "-", "-"]
    yield [
        *_bytes_and_time(name, far.LEAVES, ours),
        RATIO.show(FEWER_BYTES_TARGET),
        at_least(RATIO, ratios(_bytes(without), _bytes(ours)), FEWER_BYTES_TARGET),
        RATIO.spread(ratios(_seconds(without), _seconds(ours))),
    ]


def uuids(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        keys = KEPT_ROWS[name]
        streams = [Ids("zipf", 8, keys, 0, 5_000_000, rank) for rank in range(SENDERS)]
        job = make_job(lab, streams, None, combine=False)
        job = replace(job, settings={"BENCH_UUID_COLUMNS": "1"})
        with open_site(lab, Link(), senders_are_far=False, hosts=SENDERS) as site:
            (runs,) = take_turns(site, [(far.SWITCH, job)])
        kept = [run.times.sender_facts["kept"] for run in runs]
        yield [name, f"{keys:,}", PERCENT.show(KEPT_TARGET), at_least(PERCENT, kept, KEPT_TARGET)]


def crowd(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    """Each runs once. A death, false or not, would end the benchmark with its message."""
    (name,) = names
    job = make_job(lab, [Ids("zipf", 8, 2**20, 0, 80_000, rank) for rank in range(100)], None)
    with open_site(lab, Link("10mbit", queue_bytes=32_000), senders_are_far=True) as site:
        for program in (far.NO_SWITCH, far.SWITCH, far.ROWS):
            run = site.run(replace(program, may_go_round=True), job)
            yield [*_bytes_and_time(name, program, [run]), "exact"]


def veth(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    old, tuples = last_release(lab), _tuples_for(Link())
    job = make_job(lab, [Ids("distinct", 8, tuples, 0, tuples, 0)], None)
    backends = [Program(each, each, None, {"ASK_BACKEND": each}) for each in ("none", "softswitch")]
    theirs, ours = [], []
    with open_site(lab, Link(None), senders_are_far=True, offloads=True) as site:
        for _ in range(lab.repeats):
            theirs.append(min(_seconds([site.run(program, job, old) for program in backends])))
            ours.append(site.run(far.NO_SWITCH, job).times.seconds)
    yield [
        name,
        *(MILLIONS.spread([tuples / seconds for seconds in runs]) for runs in (theirs, ours)),
        RATIO.show(VETH_TARGET),
        at_least(RATIO, ratios(theirs, ours), VETH_TARGET),
    ]
