"""This version beside the last release, which must be no faster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import ask, prepare, speed
from .lab import Lab, Outcome
from .process import run_into, say
from .report import RATIO, SECONDS, at_least, ratios

PREFIX = "release-"
CLUSTERS = {"wordcount-udp": "softswitch", "wordcount-no-switch": "none"}
ROWS = [PREFIX + name for name in ("wordcount", *CLUSTERS, *speed.DUCKDB_TARGETS)]
COLUMNS = ("row", f"{prepare.RELEASE}'s time", "time", "target", "speed-up")


def last_release(lab: Lab) -> Lab:
    return replace(lab, programs=prepare.build_release(lab.programs.parent / "release"))


def _row(lab: Lab, old: Lab, name: str) -> list[str]:
    command = speed.arguments_of(lab, name)
    run_into(lab.result, [old.programs / "ask", *command])
    reference = Outcome(prepare.RELEASE, 0, lab.take_digest(lab.result))

    def seconds(version: Lab, backend: str) -> float:
        if name in CLUSTERS:
            halves = [lab.inputs.gcide(5)] * 2
            return ask.run_cluster(version, CLUSTERS[name], halves, reference, words=True).seconds
        return ask.run(version, backend, command, reference).seconds

    theirs, ours = defaultdict(list), []
    for _ in range(lab.repeats):
        for backend in [CLUSTERS[name]] if name in CLUSTERS else ("softswitch", "none"):
            theirs[backend].append(seconds(old, backend))
        ours.append(seconds(lab, "auto"))
    best = min(theirs.values(), key=sum)
    judged = at_least(RATIO, ratios(best, ours), 1)
    return [SECONDS.spread(best), SECONDS.spread(ours), RATIO.show(1), judged]


def beside_last(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    old = last_release(lab)
    for name in names:
        say(name)
        yield [name, *_row(lab, old, name.removeprefix(PREFIX))]
