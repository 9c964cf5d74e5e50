"""A standalone Spark cluster in a rack, with each executor behind a narrow link."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from askrack.cable import End
from askrack.namespaces import Host

from . import far, prepare, spark
from . import spark_turns as turns
from .in_spark import times
from .lab import Lab
from .process import Process
from .race import Job
from .report import MEGABYTES, RATIO, SECONDS, at_least, ratios
from .spark import OURS, THEIRS, Figures, Settings, Spark
from .spark_queries import REPORT
from .spark_turns import column

ROWS = ("spark-links",)
COLUMNS = (
    "program",
    "settings",
    "time",
    "bytes on the links",
    "bytes into the switch",
    "target",
    "speed-up",
)

_EXECUTORS = 4
_LINK = far.Link("200mbit", round_trip_ms=2)
_TARGET = 3.0
_MASTER_PORT = 7077
_WARMING_SECONDS = 30  # Five JVMs have the same code to compile.


@contextmanager
def _cluster(site: far.Site, settings: Settings) -> Iterator[Spark]:
    """The master and the driver are on the rack's receiver, whose link is not shaped."""
    lab, head = site.lab, site.rack.receiver
    master = f"spark://{head.address}:{_MASTER_PORT}"
    cluster = {
        "spark.master": master,
        "spark.cores.max": str(_EXECUTORS),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "5min",
        "spark.shuffle.compress": "true",
    }
    with ExitStack() as stack:

        def start(host: Host, name: str, *arguments: str) -> Process:
            launcher = prepare.spark_home(lab.peers) / "bin/spark-class"
            command = [str(launcher), f"org.apache.spark.deploy.{name}", *arguments]
            variables = spark.environment(lab, host.address) | {
                "SPARK_SCALA_VERSION": "2.13",  # A worker cannot tell it from PySpark's folders.
                "SPARK_WORKER_DIR": tempfile.mkdtemp(dir=lab.scratch),
            }
            with host.entered():
                return stack.enter_context(Process(command, variables))

        leader = start(head, "master.Master", "--host", head.address, "--port", str(_MASTER_PORT))
        leader.wait_for_message("I have been elected leader")
        for host in site.rack.senders:
            start(host, "worker.Worker", "--cores", "1", master)
        with head.entered():
            jvm = stack.enter_context(spark.start(lab, {**settings, **cluster}, head.address))
        yield jvm


def _run(site: far.Site, jvm: Spark, session: str, settings: Settings) -> Figures:
    def count_bytes() -> tuple[int, int]:
        on_links = sum(sum(cable.carried_bytes()) for cable in site.cables)
        return on_links, End(site.rack.box, "bridge0").carried_bytes()[0]

    for name, value in settings.items():
        jvm.run(session, "execute", f"set {name} = {value}")
    before = count_bytes()
    figures = jvm.run(session, REPORT.method, REPORT.sql)
    after = count_bytes()
    for name in settings:
        jvm.run(session, "execute", f"reset {name}")
    return figures | {"links": after[0] - before[0], "switch": after[1] - before[1]}


def _measure(lab: Lab, settings: Settings) -> turns.Runs:
    with (
        far.open_site(lab, _LINK, senders_are_far=True, hosts=_EXECUTORS) as site,
        site.prepared(far.SWITCH, Job([], 0, None, None, combine=True)) as race,
        _cluster(site, settings) as jvm,
    ):
        switch = {
            "spark.ask.switch": race.env["ASK_SWITCH"],
            "spark.ask.keyFile": race.env["ASK_KEY_FILE"],
        }
        programs = {
            THEIRS: partial(_run, site, jvm, THEIRS, {}),
            far.NO_SWITCH.name: partial(_run, site, jvm, OURS, {}),
            far.SWITCH.name: partial(_run, site, jvm, OURS, switch),
        }
        turns.warm_up(jvm, programs, REPORT.tables, _WARMING_SECONDS)
        return turns.measure(jvm, programs)


def on_links(lab: Lab, _names: Sequence[str]) -> Iterator[list[str]]:
    prepare.install_switch_packages()
    for label, settings in turns.CONFIGURATIONS.items():
        programs = _measure(lab, settings)
        for name, runs in programs.items():
            if name != THEIRS:
                turns.must_be_ours(runs)
            target = _TARGET if name == far.SWITCH.name else None
            speed_ups = ratios(column(programs[THEIRS]), column(runs))
            yield [
                name,
                label,
                SECONDS.spread(column(runs)),
                MEGABYTES.spread(column(runs, "links")),
                MEGABYTES.spread(column(runs, "switch")) if target else "-",
                times(target),
                "-" if name == THEIRS else at_least(RATIO, speed_ups, target),
            ]
