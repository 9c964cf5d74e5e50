"""Builds the jobs in spark/, and keeps them running in a warm JVM."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .lab import Lab, Outcome
from .prepare import SOURCE_DIR, spark_home
from .process import Process, output_of

METHODS = ("reduceByKey", "groupBy")

_PUSHED = "libask: tuples pushed"
_FALLEN_BACK = "libask: partitions from Spark's shuffle"

SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.log.level": "WARN",
    "spark.driver.memory": "6g",
    "spark.driver.extraJavaOptions": (
        "-Xms6g -XX:+AlwaysPreTouch -XX:+UseParallelGC -XX:+UseTransparentHugePages"
    ),
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.referenceTracking": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "20",
}


class Spark:
    def __init__(self, lab: Lab, jvm: Process) -> None:
        self._lab = lab
        self._jvm = jvm
        self.parts = lab.scratch / "parts"
        self.parts.mkdir(exist_ok=True)

    def run(
        self, method: str, source: Path | str, output: Path, settings: Mapping[str, str]
    ) -> dict[str, float]:
        """Returns the figures that Jobs.java answers with."""
        request = [method, str(source), str(output), *map("=".join, settings.items())]
        self._jvm.stdin.write("\t".join(request).encode() + b"\n")
        answer = self._jvm.stdout.readline().decode()
        if not answer:
            raise self._jvm.failure("gave no answer")
        pairs = (figure.split("=") for figure in answer.split("\t"))
        figures = {name: float(value) for name, value in pairs}
        if "spark.ask.backend" in settings and (_FALLEN_BACK in figures or _PUSHED not in figures):
            raise self._jvm.failure(f"ran {method} through Spark's own shuffle")
        return figures

    def count_words(self, method: str, text: Path) -> Outcome:
        seconds = self.run(method, text, self.parts, {})["seconds"]
        return Outcome(f"Spark {method}", seconds, self._lab.take_digest(*self.parts.iterdir()))


def _build_jar(lab: Lab, home: Path, binding: Path) -> Path:
    classes, jar = lab.scratch / "classes", lab.scratch / "jobs.jar"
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


@contextmanager
def start(lab: Lab) -> Iterator[Spark]:
    home, binding = spark_home(lab.peers), lab.programs.parent / "lib/ask-spark.jar"
    command: list[str | Path] = [home / "bin/spark-submit", "--class", "Jobs", "--jars", binding]
    folders = {"spark.local.dir": lab.scratch, "spark.sql.warehouse.dir": lab.scratch / "warehouse"}
    for name, value in (SETTINGS | folders).items():
        command += ["--conf", f"{name}={value}"]
    command.append(_build_jar(lab, home, binding))
    environment = {
        "SPARK_HOME": str(home),
        "JAVA_HOME": str(lab.peers / "lib/jvm"),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    with Process(command, environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jvm:
        yield Spark(lab, jvm)
        jvm.stdin.close()
        jvm.wait()
