"""Spark's driver as a user starts it, and clusters whose executors are processes."""

import os
import re
import shlex
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

EXTENSION = "io.libask.spark.AskExtensions"
# These JVMs live for too short a time to gain from the second compiler.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
LOGGING = """
rootLogger.level = warn
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = {log}
appender.file.layout.type = PatternLayout
appender.file.layout.pattern = %p %c{{1}}: %m%n%ex{{1}}
"""
SETTINGS = {
    "spark.sql.extensions": EXTENSION,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.executor.memory": "600m",
    "spark.executor.extraJavaOptions": JAVA_OPTIONS,
    "spark.locality.wait": "0",
    # A retry would hide a task that failed.
    "spark.task.maxFailures": "1",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    "spark.sql.debug.maxToStringFields": "1000",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": "0",
}

PUSHED = "libask: tuples pushed"
SENT = "libask: tuples sent"
FALLEN_BACK = "libask: partitions from Spark's shuffle"


def python_path():
    """The PySpark that belongs to SPARK_HOME."""
    return [str(path) for path in Path(os.environ["SPARK_HOME"], "python/lib").glob("*.zip")]


def wait_until(what, condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s until {what}"
        time.sleep(0.05)


def items(sequence):
    """Of a Scala collection."""
    iterator = sequence.iterator()
    while iterator.hasNext():
        yield iterator.next()


def plan(frame):
    return frame._jdf.queryExecution().executedPlan().toString()


def aggregators(frame):
    """Who computes the frame's aggregates: a set of "libask" and "Spark"."""
    nodes = re.findall(r"\b(Ask|Hash|ObjectHash|Sort)Aggregate\b", plan(frame))
    return {"libask" if node == "Ask" else "Spark" for node in nodes}


@dataclass(frozen=True)
class Failure:
    error_class: str


def outcome(frame):
    """The rows as tuples of text, or a Failure.

    Python's own types would lose too much: years before 1, intervals of months, invalid UTF-8.
    """
    columns = [
        f"hex(`{name}`)" if kind in ("string", "binary") else f"string(`{name}`)"
        for name, kind in frame.dtypes
    ]
    try:
        return [tuple(row) for row in frame.selectExpr(*columns).collect()]
    except Exception as error:
        # Spark wraps a task's error in others, depending on its version and on the plan.
        classes = re.findall(r"\[([A-Z]{3,}_[A-Z_.]+)\]", str(error))
        if not classes:
            raise
        return Failure(classes[-1])


def unordered(rows):
    return rows if isinstance(rows, Failure) else sorted(rows, key=repr)


class Driver:
    """PySpark starts one JVM in a process, and that runs one cluster at a time."""

    def __init__(self, folder, jar):
        self.folder = folder
        self.log = folder / "driver.log"
        self._cluster = self._asked_for = None
        # Workers write beneath Spark's home, so they get one of their own.
        home = folder / "home"
        (home / "conf").mkdir(parents=True)
        for name in ("bin", "jars", "python"):
            (home / name).symlink_to(Path(os.environ["SPARK_HOME"], name).resolve())
        logging = folder / "log4j2.properties"
        logging.write_text(LOGGING.format(log=self.log))
        options = f"{JAVA_OPTIONS} -Dlog4j2.configurationFile={logging.as_uri()}"
        arguments = ["--jars", jar, "--driver-java-options", options, "pyspark-shell"]
        sys.path[:0] = python_path()
        os.environ.update(
            SPARK_HOME=str(home),
            SPARK_LOCAL_IP="127.0.0.1",
            SPARK_LOCAL_DIRS=str(folder / "local"),
            PYSPARK_PYTHON=sys.executable,
            PYSPARK_SUBMIT_ARGS=shlex.join(arguments),
        )
        from pyspark import SparkContext

        # The JVM leaves files in its working directory.
        before = Path.cwd()
        os.chdir(folder)
        SparkContext._ensure_initialized()
        os.chdir(before)
        self._gateway = SparkContext._gateway
        self.jvm = self._gateway.jvm

    def cluster(self, cores, settings=None):
        if self._asked_for != (cores, settings):
            self._stop_cluster()
            self._cluster = Cluster(self, cores, settings or {})
            self._asked_for = (cores, settings)
        return self._cluster

    def executor_processes(self):
        """Their folders in /proc."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                parent = int(stat.read_text().rpartition(")")[2].split()[1])
                if parent == self._gateway.proc.pid:
                    found.append(stat.parent)
        return found

    def _stop_cluster(self):
        if self._cluster:
            self._cluster.ours.stop()
        self._cluster = self._asked_for = None

    def close(self):
        self._stop_cluster()
        self._gateway.close()
        self._gateway.proc.stdin.close()
        self._gateway.proc.wait(60)


class Cluster:
    """Two sessions on the same executors: `ours` has the extension, and `plain` has not."""

    def __init__(self, driver, cores, settings):
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import SparkSession

        self.driver = driver
        conf = SparkConf().setAll((SETTINGS | settings).items())
        conf.set("spark.sql.warehouse.dir", str(driver.folder / "warehouse"))
        context = SparkContext(f"local-cluster[2,{cores},600]", "libask's tests", conf=conf)
        self.context = context._jsc.sc()
        # A session takes its extensions from the context's settings, at the time it is made.
        sessions = driver.jvm.org.apache.spark.sql.SparkSession
        self.context.conf().remove("spark.sql.extensions")
        self.plain = SparkSession(context, sessions.builder().getOrCreate())
        sessions.clearActiveSession()
        sessions.clearDefaultSession()
        self.context.conf().set("spark.sql.extensions", EXTENSION)
        self.ours = SparkSession(context, sessions.builder().getOrCreate())
        self.sessions = (self.ours, self.plain)
        self._changed = set()
        if "spark.dynamicAllocation.enabled" not in settings:
            wait_until("both executors run", lambda: self.executors() == 2)
        self.reset()

    def executors(self):
        return self.context.getExecutorIds().size()

    def set(self, settings):
        for name, value in settings.items():
            self._changed.add(name)
            for session in self.sessions:
                session.conf.set(name, value)

    def reset(self):
        for session in self.sessions:
            session.catalog.clearCache()
            for name in self._changed:
                if name in SETTINGS:
                    session.conf.set(name, SETTINGS[name])
                else:
                    session.conf.unset(name)
        self._changed.clear()
        self._log_start = self.driver.log.stat().st_size

    def view(self, name, query):
        for session in self.sessions:
            session.sql(query).createOrReplaceTempView(name)

    def warnings(self):
        """What the binding has logged since the test began."""
        with self.driver.log.open("rb") as log:
            log.seek(self._log_start)
            return re.findall(
                r"^(?:WARN|ERROR) Ask: (.*)", log.read().decode(errors="replace"), re.M
            )

    def metrics(self):
        """What the SQL tab counts for the one AskAggregate of the last query in `ours`."""
        self.context.listenerBus().waitUntilEmpty()
        store = self.ours._jsparkSession.sharedState().statusStore()
        last = store.executionsList().last().executionId()
        wait_until("it has ended", lambda: store.execution(last).get().completionTime().isDefined())
        values = {pair._1(): pair._2() for pair in items(store.executionMetrics(last))}
        nodes = items(store.planGraph(last).allNodes())
        (node,) = (node for node in nodes if node.name() == "AskAggregate")
        return {
            metric.name(): int(values.get(metric.accumulatorId(), "0").replace(",", ""))
            for metric in items(node.metrics())
            if metric.metricType() == "sum"
        }

    def compare(self, query, by=("libask",)):
        """Checks who computes the query, and that the outcome is plain Spark's. Returns that."""
        ours, plain = (session.sql(query) for session in self.sessions)
        assert aggregators(ours) == set(by), plan(ours)
        assert aggregators(plain) == {"Spark"}
        expected = unordered(outcome(plain))
        assert unordered(outcome(ours)) == expected
        return expected
