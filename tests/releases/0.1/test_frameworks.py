"""The examples of 0.1 that need Python's packages, PyTorch or Spark, on today's build."""

import os
import re
import sys
from pathlib import Path

import pytest
from manual import SOURCE, Manual
from test_doc_examples import Shell
from toolchain import BUILD_DIR

# In place of `pip install`, which the tests of the Python package run.
WITH_PYTHON = f"""
export PATH={Path(sys.executable).parent}:$PATH OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
export PYTHONPATH={BUILD_DIR}/python:{SOURCE}/bindings/python/byteps
bpslaunch() {{ python -m libask.byteps.launch "$@"; }}
"""


def test_python(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    """Its first two examples check themselves."""
    program = "".join(manual.examples_on("docs/python.md", "python"))
    (tmp_path / "program.py").write_text(program + "print(mean.sum(), *indices, *values)")
    lines = shell(f"""{WITH_PYTHON}ask switch --listen 127.0.0.1:7000 &
until ask top --switch 127.0.0.1:7000 --once >/dev/null; do sleep 0.05; done
ASK_SWITCH=127.0.0.1:7000 python program.py""")
    assert lines == ["1000.0 3 17 0.5 2.0"]


def test_federated(manual: Manual, examples: Path, shell: Shell) -> None:
    source = (manual.root / "examples/federated.c").read_text()
    script = "\n".join(re.findall(r"^ \*   (.*)", source, re.MULTILINE))
    [data] = Path(sys.prefix).glob("lib/python3.??/site-packages/sklearn/datasets/data")
    lines = shell(f"PATH={examples}:$PATH\ncp {data}/digits.csv.gz .\n{script}")
    assert "accuracy 96.67% on 360 test images" in lines


TORCH_PROGRAM = """
import torch
%s
rank = torch.distributed.get_rank()
for hook in %r:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    exec(hook)
    model(torch.tensor([2.0 + 4 * rank])).backward()
    if rank == 0:
        print(torch.distributed.get_backend(), model.module.weight.grad.item())
torch.distributed.destroy_process_group()
"""


def test_torch(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    joining, hooks = manual.examples_on("docs/pytorch.md", "python")
    (tmp_path / "train.py").write_text(TORCH_PROGRAM % (joining, ["", *hooks.splitlines()]))
    lines = shell(f"{WITH_PYTHON}torchrun --standalone --nproc-per-node 2 train.py")
    assert lines == ["ask 4.0"] * 3


@pytest.mark.parametrize("line", [0, 1])
def test_train_digits(manual: Manual, shell: Shell, line: int) -> None:
    source = (manual.root / "examples/train_digits.py").read_text()
    command = re.findall("^torchrun .*", source, re.MULTILINE)[line]
    [accuracy] = shell(f"{WITH_PYTHON}ln -s {manual.root}/examples .\n{command}")
    assert float(accuracy.removeprefix("accuracy: ").removesuffix("%")) > 90


BYTEPS_PROGRAM = """
import byteps.torch as bps
import torch
bps.init()
total = bps.push_pull(torch.tensor([10.0 ** bps.rank()]), average=False, name="x")
if bps.rank() == 0:
    print(total.item())
bps.shutdown()
"""


def test_byteps_on_one_host(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    (tmp_path / "train.py").write_text(BYTEPS_PROGRAM)
    after_installing = manual.example("docs/byteps.md", "pip install").splitlines()[1]
    assert shell(WITH_PYTHON + after_installing) == ["1111.0"]


def test_byteps_on_two_hosts(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    (tmp_path / "train.py").write_text(BYTEPS_PROGRAM)
    example = re.sub(" *#.*", "", manual.example("docs/byteps.md", "scheduler"))
    *setting_up, scheduler, worker = example.splitlines()
    others = [f"{scheduler} &", f"{worker.replace('ID=0', 'ID=1')} &"]
    assert shell("\n".join([WITH_PYTHON, *setting_up, *others, worker])) == ["11.0"]


WITH_SPARK = f"""{WITH_PYTHON}
export JAVA_HOME={os.environ["JAVA_HOME"]} SPARK_HOME={os.environ["SPARK_HOME"]}
export PATH=$SPARK_HOME/bin:$JAVA_HOME/bin:$PATH JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1
jar=~/.local/share/java/ask-spark.jar
options="--master local[2] --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=2"
"""
SALES = "values ('west', 1, 3), ('east', 1, 4), ('west', 1, 5) as sales(region, day, amount)"
PYSPARK_PROGRAM = """
from pyspark.sql import SparkSession
sales = SparkSession.builder.getOrCreate().sql(%r)
%s
for row in totals.collect():
    print(*row)
"""


def test_pyspark(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    [example] = manual.examples_on("docs/spark.md", "python")
    (tmp_path / "job.py").write_text(PYSPARK_PROGRAM % (SALES, example))
    lines = shell(f"{WITH_SPARK}spark-submit --jars $jar --py-files $jar $options job.py 2>log")
    assert [line for line in lines if " INFO " not in line] == ["east 1 4", "west 1 8"]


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
