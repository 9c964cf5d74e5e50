"""Run by test_jar.py under spark-submit, in a network namespace. The backend is binding."""

import os
import subprocess

import ask_spark
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
frame = spark.range(0, 100, 1, 2).selectExpr("id % 7 k", "id v")
listen = os.environ["SPARK_LOCAL_IP"] + ":9000"
command = [os.environ["ASK_COMMAND"], "switch", "--insecure", "--listen", listen]

with subprocess.Popen(command) as switch:
    try:
        spark.conf.set("spark.ask.switch", listen)
        spark.conf.set("spark.ask.backend", "softswitch")
        with pytest.raises(Py4JJavaError, match="insecure"):
            ask_spark.aggregate(frame, "k", "v").collect()
        spark.conf.set("spark.ask.insecure", "true")
        totals = ask_spark.aggregate(frame, "k", "v")
        assert sorted(totals.collect()) == sorted(frame.groupBy("k").sum("v").collect())
    finally:
        switch.kill()
