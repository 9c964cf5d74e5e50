"""The jar in ASK_WRONG_SPARK_JAR, which was built for another line of Spark than SPARK_HOME's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from driver import EXTENSION, JAVA_OPTIONS

JOB = """
from pyspark.sql import SparkSession

totals = SparkSession.builder.getOrCreate().sql("SELECT id % 2, sum(id) FROM range(10) GROUP BY 1")
assert sorted(totals.collect()) == [(0, 20), (1, 25)]
totals.explain()
"""


def test_it_warns_and_leaves_the_work_to_spark(tmp_path):
    home, jar = os.environ.get("SPARK_HOME"), os.environ.get("ASK_WRONG_SPARK_JAR")
    if not home or not jar:
        pytest.skip("needs a second Spark, in ASK_OTHER_SPARK_HOME when CMake runs")
    (tmp_path / "job.py").write_text(JOB)
    done = subprocess.run(
        [
            *(Path(home, "bin/spark-submit"), "--master", "local[1]", "--jars", jar),
            *("--driver-java-options", JAVA_OPTIONS, "--conf", "spark.ui.enabled=false"),
            *("--conf", f"spark.sql.extensions={EXTENSION}", "job.py"),
        ],
        cwd=tmp_path,
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout
    assert any("WARN" in line and "plain Spark" in line for line in done.stdout.splitlines())
    assert "HashAggregate" in done.stdout
    assert "AskAggregate" not in done.stdout
