"""The jar as it is installed."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest


def examples(language):
    manual = (Path(__file__).parents[2] / "docs/guides/spark.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    bindings = Path(os.environ["LIBASK_BUILD_DIR"], "bindings/spark")
    run("cmake", "--install", bindings, "--prefix", prefix)
    return prefix / "share/java/ask-spark.jar"


def test_its_library_needs_only_libc(jar, tmp_path):
    with zipfile.ZipFile(jar) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".so"))
        library = archive.extract(name, tmp_path)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", library).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def submission(jar: Path, job: str) -> tuple[str | Path, ...]:
    return (
        Path(os.environ["SPARK_HOME"], "bin/spark-submit"),
        *("--master", "local[2]", "--jars", jar, "--py-files", jar),
        *("--driver-java-options", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"),
        *("--conf", "spark.ui.enabled=false", "--conf", "spark.sql.shuffle.partitions=1"),
        Path(__file__).with_name(job),
    )


def test_pyspark_needs_nothing_else(jar, tmp_path):
    done = run(
        *submission(jar, "pyspark_job.py"),
        *examples("python"),
        cwd=tmp_path,
        env=os.environ | {"ASK_TIMEOUT": "45.5"},
    )
    assert "WARN Ask" not in done.stdout + done.stderr


def test_a_switch_with_no_key_needs_insecure_beyond_loopback(jar: Path, tmp_path: Path) -> None:
    unshare, host = ("unshare", "--map-root-user", "--net"), "192.0.2.1"
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace of its own")
    script = f'ip link set lo up && ip address add {host}/32 dev lo && exec "$@"'
    done = run(
        *(*unshare, "sh", "-c", script, "sh"),
        *submission(jar, "insecure_job.py"),
        cwd=tmp_path,
        env=os.environ | {"SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host},
    )
    assert not re.search("from now on: (map task|receiver)", done.stdout + done.stderr)


JAVA_PROGRAM = """
import static java.nio.charset.StandardCharsets.UTF_8;
import io.libask.*;
import java.util.List;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.sql.*;
%s
class Manual {
  static void inSpark(JavaPairRDD<String, Long> pairs, Dataset<Row> sales) { %s }
  public static void main(String[] arguments) throws Exception { %s }
}
"""


def test_the_manuals_java_compiles_and_its_plain_task_runs(jar, tmp_path):
    in_spark, *plain = examples("java")
    source = tmp_path / "Manual.java"
    source.write_text(JAVA_PROGRAM % (*in_spark.split("\n\n"), "".join(plain)))
    java = Path(os.environ["JAVA_HOME"], "bin/java")
    class_path = f"{jar}:{os.environ['SPARK_HOME']}/jars/*"
    done = run(java, "-XX:TieredStopAtLevel=1", "-cp", class_path, source)
    assert done.stdout == "apple\t3\nada\t1.5\n"
