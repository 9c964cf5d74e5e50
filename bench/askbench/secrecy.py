"""What a key costs: the same task with one and without, on a loopback of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from . import loopback
from .inputs import Ids
from .lab import Lab
from .loopback import Run
from .process import output_of, say
from .race import make_job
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
    key = lab.scratch / "key"
    output_of([lab.programs / "ask", "keygen", key])
    streams = [Ids("zipf", 8, 2**20, 0, TUPLES, rank) for rank in range(SENDERS)]
    job = make_job(lab, streams, None)
    with loopback.open_host() as host:
        for name in names:
            backend, job = ROWS[name].backend, replace(job, combine=ROWS[name].combine)
            clear, keyed = [], []
            for repeat in range(lab.repeats):
                say(f"{name}, run {repeat + 1} of {lab.repeats}")
                clear.append(loopback.run(lab, host, backend, job, {}))
                keyed.append(loopback.run(lab, host, backend, job, {"ASK_KEY_FILE": str(key)}))
            yield [name, *_cells(clear, keyed)]
