"""A Spark Connect client, in the Python that ASK_CONNECT_PYTHON names."""

import os
import subprocess
from pathlib import Path

import pytest
from driver import python_path


def test_a_client_needs_only_the_servers_extension(cluster):
    python = os.environ.get("ASK_CONNECT_PYTHON")
    if not python:
        pytest.skip("needs ASK_CONNECT_PYTHON, a Python with PySpark's requirements for Connect")
    if not list(Path(os.environ["SPARK_HOME"], "jars").glob("spark-connect_*.jar")):
        pytest.skip("this Spark has no Connect server")
    service = cluster.driver.jvm.org.apache.spark.sql.connect.service
    server = getattr(getattr(service, "SparkConnectService$"), "MODULE$")
    server.start(cluster.context)
    try:
        url = f"sc://127.0.0.1:{server.localPort()}"
        path = os.pathsep.join([*python_path(), os.environ["ASK_SPARK_JAR"]])
        client = subprocess.run(
            [python, "-B", Path(__file__).with_name("connect_client.py"), url],
            env=os.environ | {"PYTHONPATH": path, "no_grpc_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=300,
        )
    finally:
        none = cluster.driver.jvm.scala.Option.empty()
        server.stop(none, none)
    assert client.returncode == 0, client.stdout + client.stderr
    assert cluster.warnings() == []
