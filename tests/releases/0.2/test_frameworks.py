"""The examples of 0.2 that need Python's packages, PyTorch or Spark, on today's build."""

from pathlib import Path

from frameworks import (  # noqa: F401
    WITH_PYTHON,
    WITH_SPARK,
    test_byteps_on_one_host,
    test_byteps_on_two_hosts,
    test_federated,
    test_pyspark,
    test_torch,
)
from manual import Manual
from test_doc_examples import Shell


def test_python(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    """All but the last of its examples check themselves."""
    program = "".join(manual.examples_on("docs/guides/python.md", "python"))
    (tmp_path / "program.py").write_text(program + "print(mean.sum(), *indices, *values)")
    assert shell(f"{WITH_PYTHON}python program.py") == ["1000.0 3 17 0.5 2.0"]


def test_spark_sql(manual: Manual, shell: Shell) -> None:
    command = manual.example("docs/guides/spark.md", "spark-sql").replace("-sql", "-sql $options")
    assert shell(WITH_SPARK + command) == ["0\t20", "1\t25"]


JAVA_PROGRAM = """
import static java.nio.charset.StandardCharsets.UTF_8;
import io.libask.*;
import java.util.List;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.sql.*;
%s
class Job {
  static void inSpark(JavaPairRDD<String, Long> pairs, Dataset<Row> sales) { %s }
  public static void main(String[] arguments) throws Exception { %s }
}
"""


def test_java(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    """The calls for Spark are only compiled, since 0.1's test runs them."""
    in_spark, *plain = manual.examples_on("docs/guides/spark.md", "java")
    (tmp_path / "Job.java").write_text(JAVA_PROGRAM % (*in_spark.split("\n\n"), "".join(plain)))
    lines = shell(f'{WITH_SPARK}java -cp "$jar:$SPARK_HOME/jars/*" Job.java')
    assert lines == ["ada\t1.5", "apple\t3"]
