"""Builds the jobs in spark/, and keeps them running in a warm JVM."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .lab import Lab, Outcome
from .prepare import SOURCE_DIR, spark_home
from .process import Process, output_of

METHODS = ("reduceByKey", "groupBy")
CORES = len(os.sched_getaffinity(0))

# The sessions of Jobs.java. The first has no extension.
THEIRS, OURS = "Spark", "libask"

Settings = Mapping[str, str]
Figures = dict[str, float]


def heap(role: str, size: str, *options: str) -> dict[str, str]:
    """It is touched in advance, so that whatever more the process takes lies outside it."""
    flags = " ".join([f"-Xms{size}", "-XX:+AlwaysPreTouch", *options])
    return {f"spark.{role}.memory": size, f"spark.{role}.extraJavaOptions": flags}


FAST_JVM = ("-XX:+UseParallelGC", "-XX:+UseTransparentHugePages")
FAST_SHUFFLE = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.referenceTracking": "false",
    "spark.shuffle.compress": "false",
}
_ONE_MAP_A_CORE = {
    **heap("driver", "6g", *FAST_JVM),
    **FAST_SHUFFLE,
    "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "20",
    "spark.sql.shuffle.partitions": str(CORES),
}


class Spark:
    def __init__(self, lab: Lab, jvm: Process) -> None:
        self.lab = lab
        self._jvm = jvm
        self._proc = Path("/proc", self._answer().strip())
        self.parts = lab.scratch / "parts"
        self.parts.mkdir(exist_ok=True)

    def _answer(self) -> str:
        if answer := self._jvm.stdout.readline().decode():
            return answer
        raise self._jvm.failure("gave no answer")

    def run(self, session: str, method: str, source: Path | str) -> Figures:
        """Returns the figures that Jobs.java answers with, and the JVM's peak memory meanwhile."""
        (self._proc / "clear_refs").write_text("5")
        self._jvm.stdin.write(f"{session}\t{method}\t{source}\t{self.parts}\n".encode())
        pairs = (figure.split("=") for figure in self._answer().split("\t"))
        return {name: float(value) for name, value in pairs} | {"peak": self.memory("VmHWM")}

    def execute(self, statement: str) -> None:
        for session in (THEIRS, OURS):
            self.run(session, "execute", statement)

    def memory(self, field: str = "VmRSS") -> int:
        status = (self._proc / "status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024

    def count_words(self, method: str, text: Path) -> Outcome:
        seconds = self.run(THEIRS, method, text)["seconds"]
        return Outcome(f"Spark {method}", seconds, self.lab.take_digest(*self.parts.iterdir()))


def _build_jar(lab: Lab, home: Path, binding: Path) -> Path:
    classes, jar = lab.scratch / "classes", lab.scratch / "jobs.jar"
    if jar.exists():
        return jar
    sources = (SOURCE_DIR / "bench/spark").glob("*.java")
    # The "path" warnings are about Spark's jars, whose manifests name jars that it does not ship.
    flags = [
        "-Xlint:all,-path,-classfile",
        "-Werror",
        "-proc:none",
        "-cp",
        f"{home}/jars/*:{binding}",
    ]
    output_of([lab.peers / "bin/javac", *flags, "-d", classes, *sources])
    output_of([lab.peers / "bin/jar", "--create", "--file", jar, "-C", classes, "."])
    return jar


def environment(lab: Lab, address: str) -> dict[str, str]:
    return {
        "SPARK_HOME": str(spark_home(lab.peers)),
        "JAVA_HOME": str(lab.peers / "lib/jvm"),
        "SPARK_LOCAL_IP": address,
        "SPARK_LOCAL_HOSTNAME": address,
        "SPARK_LOCAL_DIRS": str(lab.scratch),
    }


@contextmanager
def start(
    lab: Lab, settings: Settings = _ONE_MAP_A_CORE, address: str = "127.0.0.1"
) -> Iterator[Spark]:
    home, binding = spark_home(lab.peers), lab.programs.parent / "lib/ask-spark.jar"
    command: list[str | Path] = [home / "bin/spark-submit", "--class", "Jobs", "--jars", binding]
    common = {
        "spark.master": "local[*]",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.sql.warehouse.dir": str(lab.scratch / "warehouse"),
    }
    for name, value in {**common, **settings}.items():
        command += ["--conf", f"{name}={value}"]
    command.append(_build_jar(lab, home, binding))
    variables = environment(lab, address)
    with Process(command, variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jvm:
        yield Spark(lab, jvm)
        jvm.stdin.close()
        jvm.wait()
