"""Tests with PyTorch or Spark that several releases have in common."""

import os
import re
import sys
from pathlib import Path

from manual import SOURCE, Manual
from test_doc_examples import Shell
from toolchain import BUILD_DIR

# In place of `pip install`, which the tests of the Python package run.
WITH_PYTHON = f"""
export PATH={Path(sys.executable).parent}:$PATH OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
export PYTHONPATH={BUILD_DIR}/python:{SOURCE}/bindings/python/byteps
bpslaunch() {{ python -m libask.byteps.launch "$@"; }}
"""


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
    joining, hooks = manual.examples_on("docs/guides/pytorch.md", "python")
    (tmp_path / "train.py").write_text(TORCH_PROGRAM % (joining, ["", *hooks.splitlines()]))
    lines = shell(f"{WITH_PYTHON}torchrun --standalone --nproc-per-node 2 train.py")
    assert lines == ["ask 4.0"] * 3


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
    after_installing = manual.example("docs/guides/byteps.md", "pip install").splitlines()[1]
    assert shell(WITH_PYTHON + after_installing) == ["1111.0"]


def test_byteps_on_two_hosts(manual: Manual, shell: Shell, tmp_path: Path) -> None:
    (tmp_path / "train.py").write_text(BYTEPS_PROGRAM)
    example = re.sub(" *#.*", "", manual.example("docs/guides/byteps.md", "scheduler"))
    *setting_up, scheduler, worker = example.splitlines()
    others = [f"{scheduler} &", f"{worker.replace('ID=0', 'ID=1')} &"]
    assert shell("\n".join([WITH_PYTHON, *setting_up, *others, worker])) == ["11.0"]


WITH_SPARK = f"""{WITH_PYTHON}
export JAVA_HOME={os.environ["JAVA_HOME"]} SPARK_HOME={os.environ["SPARK_HOME"]}
export PATH=$SPARK_HOME/bin:$JAVA_HOME/bin:$PATH
# Tests have equal process ids, so their JVMs would share a file of counters.
export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:-UsePerfData"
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
    [example] = manual.examples_on("docs/guides/spark.md", "python")
    (tmp_path / "job.py").write_text(PYSPARK_PROGRAM % (SALES, example))
    lines = shell(f"{WITH_SPARK}spark-submit --jars $jar --py-files $jar $options job.py 2>log")
    assert [line for line in lines if " INFO " not in line] == ["east 1 4", "west 1 8"]
