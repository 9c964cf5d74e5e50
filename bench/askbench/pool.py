"""Flare's three algorithms in a pool alone, beside what the model predicts."""

from collections.abc import Iterator, Sequence

from .lab import Lab
from .process import output_of
from .report import Unit

ALGORITHMS = {"shared buffer": 1, "several buffers": 2, "tree": 3}
RANKS, FRAME_SIZE = (4, 16), 1472
# Threads, and whether the ranks stagger their bursts.
SETTINGS = {"1 thread": (1, 1), "2 threads": (2, 1), "2, not staggered": (2, 0)}

ROWS = ("allreduce-pool",)
COLUMNS = (
    "algorithm",
    "ranks",
    *(word for name in SETTINGS for word in (name, "model")),
    "memory",
    "model",
)
GIGABYTES, MEMORY = Unit(1e-9, 1, " GB/s"), Unit(2**-20, 1, " MiB")


def _run(lab: Lab, algorithm: int, ranks: int, threads: int, staggers: int) -> list[float]:
    words = map(str, (algorithm, ranks, threads, FRAME_SIZE, "f32", staggers))
    return [float(word) for word in output_of([lab.programs / "bench_pool", *words]).split()]


def alone(lab: Lab, _names: Sequence[str]) -> Iterator[list[str]]:
    for name, algorithm in ALGORITHMS.items():
        for ranks in RANKS:
            cells = [name, str(ranks)]
            for setting in SETTINGS.values():
                runs = [_run(lab, algorithm, ranks, *setting) for _ in range(lab.repeats)]
                rates, predicted, memory, predicted_memory = zip(*runs, strict=True)
                cells += [GIGABYTES.spread(rates), GIGABYTES.show(predicted[0])]
            yield [*cells, MEMORY.show(max(memory)), MEMORY.show(predicted_memory[0])]
