"""The examples of 0.1 that need Python's packages, PyTorch or Spark, on today's build."""

import re
from pathlib import Path

import pytest
from frameworks import (  # noqa: F401
    SALES,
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
    """Its first two examples check themselves."""
    program = "".join(manual.examples_on("docs/python.md", "python"))
    (tmp_path / "program.py").write_text(program + "print(mean.sum(), *indices, *values)")
    lines = shell(f"""{WITH_PYTHON}ask switch --listen 127.0.0.1:7000 &
until ask top --switch 127.0.0.1:7000 --once >/dev/null; do sleep 0.05; done
ASK_SWITCH=127.0.0.1:7000 python program.py""")
    assert lines == ["1000.0 3 17 0.5 2.0"]


@pytest.mark.parametrize("line", [0, 1])
def test_train_digits(manual: Manual, shell: Shell, line: int) -> None:
    source = (manual.root / "examples/train_digits.py").read_text()
    command = re.findall("^torchrun .*", source, re.MULTILINE)[line]
    [accuracy] = shell(f"{WITH_PYTHON}ln -s {manual.root}/examples .\n{command}")
    assert float(accuracy.removeprefix("accuracy: ").removesuffix("%")) > 90


SCALA_PROGRAM = """
import io.libask.spark.Ask
import org.apache.spark.rdd.RDD
object InScala {
  def count(words: RDD[String]): RDD[(String, Long)] = {
    %s
    counts
  }
}
"""
JAVA_PROGRAM = """
import static java.nio.charset.StandardCharsets.UTF_8;
import io.libask.*;
import java.util.List;
import org.apache.spark.api.java.*;
import org.apache.spark.sql.*;
%s
public class Job {
  public static void main(String[] arguments) throws Exception {
    SparkSession spark = SparkSession.builder().getOrCreate();
    Dataset<Row> sales = spark.sql("%s");
    JavaPairRDD<String, Long> pairs =
        sales.javaRDD().mapToPair(row -> new scala.Tuple2<>(row.getString(0), 1L * row.getInt(2)));
    %s
    counts.collect().forEach(pair -> System.out.println("counts " + pair));
    wide.collect().forEach(pair -> System.out.println("wide " + pair));
    totals.collectAsList().forEach(row -> System.out.println("totals " + row));
    InScala.count(pairs.keys().rdd()).toJavaRDD().collect()
        .forEach(pair -> System.out.println("scala " + pair));
    spark.stop();
    %s
  }
}
"""


def test_java_and_scala(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    in_spark, plain = manual.examples_on("docs/spark.md", "java")
    imports, calls = in_spark.split("\n\n")
    [in_scala] = manual.examples_on("docs/spark.md", "scala")
    (tmp_path / "Job.java").write_text(JAVA_PROGRAM % (imports, SALES, calls, plain))
    (tmp_path / "InScala.scala").write_text(SCALA_PROGRAM % in_scala)
    lines = shell(f"""{WITH_SPARK}mkdir classes
java -cp "$jar:$SPARK_HOME/jars/*" scala.tools.nsc.Main -usejavacp -d classes InScala.scala
javac -proc:none -cp "$jar:$SPARK_HOME/jars/*:classes" -d classes Job.java
jar --create --file job.jar -C classes .
spark-submit --jars $jar $options --class Job job.jar""")
    assert lines == [
        "apple\t3",
        *("counts (east,4)", "counts (west,8)", "scala (east,1)", "scala (west,2)"),
        *("totals [east,1,4]", "totals [west,1,8]", "wide (east,4)", "wide (west,8)"),
    ]
