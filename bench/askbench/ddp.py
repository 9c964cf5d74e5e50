"""DistributedDataParallel in the rack, beside Gloo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from askrack.cable import Quality

from .allreduce import FAST_LINKS
from .lab import Lab
from .process import say
from .report import PERCENT, RATIO, Unit, at_least, ratios
from .teams import Layout, Order, Team, open_trainers

# DDP regroups its buckets in the second step.
WARM_STEPS, TRIAL_STEPS, TIMED_STEPS, STEPS_TO_ACCURACY = 2, 3, 6, 100
RATE = Unit(1, 2, "")
NEAR, FAR = Layout(4, FAST_LINKS), Layout(4, Quality("50mbit", gro=True), 2)


@dataclass(frozen=True)
class Program:
    name: str
    title: str
    target: float | None = None


@dataclass(frozen=True)
class Row:
    programs: Sequence[Program]
    steps_to_accuracy: int = 0
    layout: Layout = NEAR
    width: int = 1024
    bucket_mibs: Sequence[int] = (1, 8, 25)


GLOO = Program("gloo", "Gloo")
ROWS = {
    "ddp-dense": Row(
        [
            Program("switch", "backend `ask`", 1.25),
            Program("dense", "Gloo with `allreduce_hook`", 1.25),
        ]
    ),
    "ddp-top-k": Row([Program("top-k", "Gloo with `top_k_hook`, 1%", 3)], STEPS_TO_ACCURACY),
    "ddp-far": Row(
        [
            Program("switch", "backend `ask`, through a switch", 1.35),
            Program("default", "backend `ask`, no switch", 1),
        ],
        layout=FAR,
        width=512,
        bucket_mibs=(1, 25),  # The whole model fits one of 8 MiB.
    ),
}
COLUMNS = ("row", "program", "buckets", "steps a second", "target", "speed-up", "accuracy")


def _with_best_buckets(team: Team, row: Row, order: Order) -> Order:
    def trial(size: int) -> float:
        team.run(replace(order, count=size, calls=WARM_STEPS))
        return team.run(replace(order, count=size, calls=TRIAL_STEPS))

    return replace(order, count=min(row.bucket_mibs, key=trial))


def _row(lab: Lab, team: Team, name: str) -> Iterator[list[str]]:
    row, report = ROWS[name], lab.scratch / "accuracy"
    orders = {
        program: _with_best_buckets(team, row, Order(program.name, 0, report, TIMED_STEPS))
        for program in (GLOO, *row.programs)
    }
    rates: dict[Program, list[float]] = {program: [] for program in orders}
    for _ in range(lab.repeats):
        for program, order in orders.items():
            rates[program].append(1 / team.run(order))
    steps = WARM_STEPS + TRIAL_STEPS + lab.repeats * TIMED_STEPS
    for program, order in orders.items():
        accuracy = "-"
        if row.steps_to_accuracy:
            more = max(1, row.steps_to_accuracy - steps)
            team.run(replace(order, calls=more))
            accuracy = f"{PERCENT.show(float(report.read_text()))} at step {steps + more}"
        gains = ratios(rates[program], rates[GLOO])
        yield [
            name,
            program.title,
            f"{order.count} MiB",
            RATE.spread(rates[program]),
            f"{program.target:g}{RATIO.suffix}" if program.target else "-",
            "-" if program is GLOO else at_least(RATIO, gains, program.target),
            accuracy,
        ]


def training(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        with open_trainers(lab, ROWS[name].layout, ROWS[name].width) as team:
            yield from _row(lab, team, name)
