"""Fixtures for the tests that drive the Spark in SPARK_HOME, with the jar in ASK_SPARK_JAR."""

import os

import pytest

pytest.register_assert_rewrite("driver")

from driver import Driver  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--seeds",
        default="0:23",
        metavar="FIRST:END[:STEP]",
        help="of the generated queries to run, as for Python's range",
    )


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        bounds = metafunc.config.getoption("seeds").split(":")
        metafunc.parametrize("seed", range(*map(int, bounds)))


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if not os.environ.get("SPARK_HOME") or not os.environ.get("ASK_SPARK_JAR"):
        pytest.skip("needs SPARK_HOME and ASK_SPARK_JAR")
    driver = Driver(tmp_path_factory.mktemp("spark"), os.environ["ASK_SPARK_JAR"])
    yield driver
    driver.close()


@pytest.fixture
def cluster(driver):
    """Two executors of two cores, which the tests share. Each finds the settings as they were."""
    cluster = driver.cluster(cores=2)
    yield cluster
    cluster.reset()
