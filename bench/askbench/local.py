"""A receiver that is fed from memory: on two threads against one, and without blocking."""

from collections.abc import Iterator, Sequence

from .inputs import Ids, read_totals
from .lab import Lab
from .process import output_of
from .race import Job, check_result, make_job
from .report import RATIO, Unit, at_least, at_most, ratios

SPEED_UP, LONGEST_CALL = 1.8, 0.002
MILLIONS = Unit(1e-6, 0, " million")
FINE_MILLISECONDS = Unit(1000, 2, " ms")

TUPLES = 20_000_000
THREADS_ROWS = {
    f"receiver-threads-{order}-{bits}": Ids(order, 8, 2**bits, 0, TUPLES, 0)
    for order, bits in (("uniform", 16), ("zipf", 20), ("uniform", 22))
}
THREADS_COLUMNS = ("row", "1 thread", "2 threads", "target", "speed-up")

CALL_ROWS = {"longest-call": Ids("uniform", 8, 2**24, 0, 2**24, 0)}
CALL_COLUMNS = ("row", "keys", "target", "`ask_push`", "`ask_wait`", "`ask_pull`", "closing")


def _run(lab: Lab, threads: int, job: Job) -> list[float]:
    arguments = [str(threads), str(job.key_size), *job.inputs, lab.result]
    output = output_of([lab.programs / "bench_local", *map(str, arguments)])
    check_result(lab, job, lab.result)
    return [float(word) for word in output.split()]


def on_threads(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        job = make_job(lab, [THREADS_ROWS[name]], None)
        pairs = [[TUPLES / _run(lab, n, job)[0] for n in (1, 2)] for _ in range(lab.repeats)]
        one, two = zip(*pairs, strict=True)
        judged = at_least(RATIO, ratios(two, one), SPEED_UP)
        yield [name, MILLIONS.spread(one), MILLIONS.spread(two), RATIO.show(SPEED_UP), judged]


def longest_call(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        job = make_job(lab, [CALL_ROWS[name]], None)
        calls = zip(*(_run(lab, 0, job) for _ in range(lab.repeats)), strict=True)
        judged = (at_most(FINE_MILLISECONDS, seconds, LONGEST_CALL) for seconds in calls)
        yield [
            name,
            f"{len(read_totals(job.inputs[0].with_suffix('.totals'))):,}",
            FINE_MILLISECONDS.show(LONGEST_CALL),
            *judged,
        ]
