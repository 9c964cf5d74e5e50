"""What a key costs: the same task with one and without, on a loopback of its own."""

import json
import os
import resource
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from askrack.namespaces import Host, Network, why_unavailable

from .inputs import Ids
from .lab import Lab
from .process import BenchError, output_of, say
from .race import Job, check_result, make_job, run_racers
from .report import MEGABYTES, PERCENT, RATIO, Unit, at_least, at_most, ratios

SPEED_TARGET, BYTES_TARGET = 0.85, 0.03
SENDERS, TUPLES = 2, 10_000_000

MILLIONS = Unit(1e-6, 1, " M")
NANOSECONDS = Unit(1e9, 1, " ns")


@dataclass(frozen=True)
class Row:
    backend: str
    combine: bool


ROWS = {
    "key-udp": Row("softswitch", combine=True),
    "key-tcp": Row("none", combine=True),
    "key-udp-uncombined": Row("softswitch", combine=False),
    "key-tcp-uncombined": Row("none", combine=False),
}
COLUMNS = (
    "row",
    "tuples a second",
    "with a key",
    "CPU a tuple",
    "with a key",
    "bytes",
    "target",
    "speed with a key",
    "more bytes",
)


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    bytes: int


def _bytes_so_far(host: Host) -> int:
    return int(json.loads(host.ip("-json -stats link show lo"))[0]["stats64"]["rx"]["bytes"])


def _cpu_seconds_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(lab: Lab, host: Host, row: Row, job: Job, settings: Mapping[str, str]) -> Run:
    env = {name: text for name, text in os.environ.items() if not name.startswith("ASK_")}
    env |= {**settings, "ASK_BACKEND": row.backend, "ASK_COMBINE": str(int(row.combine))}
    bytes_before, cpu_before = _bytes_so_far(host), _cpu_seconds_so_far()
    with ExitStack() as stack:
        if row.backend != "none":
            command = [str(lab.programs / "ask"), "switch", "--listen", "127.0.0.1:0"]
            switch = stack.enter_context(host.start(command, env=env, stderr=subprocess.PIPE))
            stack.callback(switch.terminate)
            assert switch.stderr is not None
            env["ASK_SWITCH"] = switch.stderr.readline().decode().split()[-1]
        times = run_racers(lab, row.backend, job, env, host, "127.0.0.1", [host] * SENDERS)
    run = Run(times.seconds, _cpu_seconds_so_far() - cpu_before, _bytes_so_far(host) - bytes_before)
    check_result(lab, row.backend, job)
    return run


def _cells(clear: Sequence[Run], keyed: Sequence[Run]) -> list[str]:
    tuples = SENDERS * TUPLES
    speed = ratios([run.seconds for run in clear], [run.seconds for run in keyed])
    growth = ratios([run.bytes for run in keyed], [run.bytes for run in clear])
    return [
        *(MILLIONS.spread([tuples / run.seconds for run in runs]) for runs in (clear, keyed)),
        *(
            NANOSECONDS.spread([run.cpu_seconds / tuples for run in runs])
            for runs in (clear, keyed)
        ),
        MEGABYTES.spread([run.bytes for run in clear]),
        f"{SPEED_TARGET:g}{RATIO.suffix}, {BYTES_TARGET:.0%}",
        at_least(RATIO, speed, SPEED_TARGET),
        at_most(PERCENT, [ratio - 1 for ratio in growth], BYTES_TARGET),
    ]


def cost_of_a_key(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    if reason := why_unavailable():
        raise BenchError(f"there can be no network namespace: {reason}")
    key = lab.scratch / "key"
    output_of([lab.programs / "ask", "keygen", key])
    streams = [Ids("zipf", 8, 2**20, 0, TUPLES, rank) for rank in range(SENDERS)]
    job = make_job(lab, streams, None)
    with Network() as network:
        host = network.add_unplugged_host("alone")
        host.ip("link set lo mtu 1500")
        for name in names:
            clear, keyed = [], []
            for repeat in range(lab.repeats):
                say(f"{name}, run {repeat + 1} of {lab.repeats}")
                clear.append(_run(lab, host, ROWS[name], job, {}))
                keyed.append(_run(lab, host, ROWS[name], job, {"ASK_KEY_FILE": str(key)}))
            yield [name, *_cells(clear, keyed)]
