"""What rounds cost while nothing fails, and how soon a task goes on when its switch does."""

import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from . import loopback, prepare
from .inputs import Ids
from .lab import Lab
from .process import BenchError, Command, Process
from .race import make_job
from .release import last_release
from .report import MEBIBYTES, MEGABYTES, MILLISECONDS, PERCENT, SECONDS, at_most, ratios

COST_TARGET, PAUSE_TARGET, MEMORY_TARGET = 0.05, 1.0, 128 * 2**20
SENDERS, TUPLES = 2, 20_000_000

# The number of keys, and whether senders combine.
COST_ROWS = {
    "rounds-combined": (2**22, True),
    "rounds-uncombined": (2**20, False),
    "rounds-uncombined-hot": (9000, False),
}
COST_COLUMNS = (
    "row",
    f"{prepare.RELEASE}'s time",
    "time",
    f"{prepare.RELEASE}'s bytes",
    "target",
    "more time",
    "more bytes",
)

FAILOVER_ROWS = {"failover-killed": signal.SIGKILL, "failover-stopped": signal.SIGSTOP}
FAILOVER_COLUMNS = ("row", "target", "longest pause", "sender's peak memory")
FAILOVER_KEYS, SECONDS_A_SIDE = 9000, 3


def cost(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    old = last_release(lab)
    with loopback.open_host() as host:
        for name in names:
            keys, combine = COST_ROWS[name]
            streams = [Ids("zipf", 8, keys, 0, TUPLES, rank) for rank in range(SENDERS)]
            job = replace(make_job(lab, streams, None), combine=combine)
            pairs = [
                [loopback.run(version, host, "softswitch", job, {}) for version in (old, lab)]
                for _ in range(lab.repeats)
            ]
            seconds = [[run.seconds for run in runs] for runs in zip(*pairs, strict=True)]
            sizes = [[run.bytes for run in runs] for runs in zip(*pairs, strict=True)]
            yield [
                name,
                *map(SECONDS.spread, seconds),
                MEGABYTES.spread(sizes[0]),
                f"{COST_TARGET:.0%}",
                *(
                    at_most(PERCENT, [ratio - 1 for ratio in ratios(ours, theirs)], COST_TARGET)
                    for theirs, ours in (seconds, sizes)
                ),
            ]


def _feed(sender: Process, lines: bytes) -> list[float]:
    """Returns when it began, and when each copy of the lines was taken."""
    times = [time.monotonic()]
    while times[-1] < times[0] + SECONDS_A_SIDE:
        sender.stdin.write(lines)
        times.append(time.monotonic())
    return times


def _fail_over(lab: Lab, blow: signal.Signals) -> tuple[float, int]:
    """A sender holds little that is not delivered, so its pipe stands still while nothing flows."""
    ask, listen = lab.programs / "ask", ["--listen", "127.0.0.1:0"]
    task = ["--task", "bench"]
    keys = [b"%d" % key for key in range(FAILOVER_KEYS)]
    lines = b"".join(key + b"\t1\n" for key in keys)
    with Process([ask, "switch", *listen]) as switch, lab.result.open("wb") as result:
        settings = {"ASK_SWITCH": switch.wait_for_message("listening on "), "ASK_COMBINE": "0"}
        with Process(
            [ask, "recv", *listen, *task, "--senders", "1"], settings, stdout=result
        ) as receiver:
            send: Command = [ask, "send", *task, "--to", receiver.wait_for_message("listening on ")]
            with Process(send, settings, stdin=subprocess.PIPE) as sender:
                before = _feed(sender, lines)
                switch.send_signal(blow)
                after = _feed(sender, lines)
                receiver.wait_for_message("goes on without the switch")
                sender.stdin.close()
                peak = sender.wait().peak_bytes
            receiver.wait()
    copies = len(before) + len(after) - 2
    if sorted(lab.result.read_bytes().splitlines()) != sorted(
        b"%s\t%d" % (k, copies) for k in keys
    ):
        raise BenchError("the result differs from what the sender was given")
    return max(later - earlier for earlier, later in pairwise(after)), peak


def failover(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        runs = [_fail_over(lab, FAILOVER_ROWS[name]) for _ in range(lab.repeats)]
        yield [
            name,
            f"{MILLISECONDS.show(PAUSE_TARGET)}, {MEBIBYTES.show(MEMORY_TARGET)}",
            at_most(MILLISECONDS, [pause for pause, _ in runs], PAUSE_TARGET),
            at_most(MEBIBYTES, [peak for _, peak in runs], MEMORY_TARGET),
        ]
