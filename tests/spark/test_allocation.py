"""Dynamic allocation and push-based shuffle, both with an external shuffle service as on YARN."""

import pytest
from driver import aggregators, items, wait_until

IDLE_SECONDS = 1
EXPECTED = [(key, sum(range(key, 700, 7))) for key in range(7)]


@pytest.fixture(scope="module")
def service_port(driver):
    """Of a shuffle service in the driver's JVM, which can merge the blocks that it is pushed."""
    spark = driver.jvm.org.apache.spark
    settings = driver.jvm.java.util.HashMap()
    transport = spark.network.util.TransportConf(
        "shuffle", spark.network.util.MapConfigProvider(settings)
    )
    merger = spark.network.shuffle.RemoteBlockPushResolver(transport, None)
    handler = spark.network.shuffle.ExternalBlockHandler(transport, None, merger)
    context = spark.network.TransportContext(transport, handler)
    server = context.createServer("127.0.0.1", 0, driver.jvm.java.util.ArrayList())
    yield server.getPort()
    server.close()
    context.close()


@pytest.fixture
def cluster(driver, service_port):
    settings = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.initialExecutors": "2",
        "spark.dynamicAllocation.maxExecutors": "2",
        "spark.dynamicAllocation.executorIdleTimeout": f"{IDLE_SECONDS}s",
        "spark.dynamicAllocation.schedulerBacklogTimeout": "1s",
        "spark.shuffle.service.enabled": "true",
        "spark.shuffle.service.port": str(service_port),
        "spark.shuffle.push.enabled": "true",
        "spark.shuffle.push.minShuffleSizeToWait": "0",
        "spark.shuffle.push.finalize.timeout": "2s",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        # Outside YARN, only this allows push-based shuffle.
        "spark.testing": "true",
    }
    cluster = driver.cluster(cores=1, settings=settings)
    yield cluster
    cluster.reset()


def rows(session, first_sleeps=0):
    """In two map tasks. The first takes that many seconds more."""
    sleep = f"reflect('java.lang.Thread', 'sleep', if(id = 0, {int(1000 * first_sleeps)}L, 0L))"
    return session.range(0, 700, 1, 2).where(f"{sleep} != ''").selectExpr("id % 7 k", "id v")


def sum_by_key(cluster, frame):
    spark = cluster.driver.jvm.org.apache.spark
    long = spark.sql.Encoders.LONG()
    pairs = getattr(frame._jdf, "as")(spark.sql.Encoders.tuple(long, long)).javaRDD()
    return cluster.driver.jvm.io.libask.spark.Ask.sumByKey(
        spark.api.java.JavaPairRDD.fromJavaRDD(pairs)
    )


def collect(pairs):
    return sorted((pair._1(), pair._2()) for pair in pairs.collect())


def occupy_both_executors(cluster):
    sleep = "reflect('java.lang.Thread', 'sleep', 400L)"
    busy = cluster.plain.range(0, 8, 1, 8).selectExpr(sleep)
    wait_until("both executors run", lambda: busy.collect() and cluster.executors() == 2)


def test_an_executor_that_idles_beside_a_straggler_costs_no_second_start(cluster):
    totals = rows(cluster.ours, first_sleeps=IDLE_SECONDS + 3).groupBy("k").sum("v")
    assert aggregators(totals) == {"libask"}
    occupy_both_executors(cluster)
    assert sorted(totals.collect()) == EXPECTED
    assert cluster.warnings() == []


def test_results_that_are_still_referenced_hold_no_executor(cluster):
    own, ours = (rows(session).groupBy("k").sum("v") for session in (cluster.plain, cluster.ours))
    pairs = sum_by_key(cluster, rows(cluster.ours))
    assert aggregators(ours) == {"libask"}
    assert sorted(own.collect()) == sorted(ours.collect()) == collect(pairs) == EXPECTED
    assert cluster.warnings() == []
    wait_until("all executors are released", lambda: cluster.executors() == 0, seconds=30)
    assert sorted(own.collect()) == sorted(ours.collect()) == collect(pairs) == EXPECTED


def shuffles(rdd):
    for dependency in items(rdd.dependencies()):
        if "Shuffle" in dependency.getClass().getName():
            yield dependency
        yield from shuffles(dependency.rdd())


@pytest.mark.parametrize("layout", [None, "imaginary"])
def test_push_based_shuffle(cluster, service_port, layout):
    jvm = cluster.driver.jvm
    cluster.set({"spark.sql.adaptive.enabled": False})
    if layout:
        cluster.set({"spark.ask.layout": layout})
    # Only YARN's scheduler offers services that merge, so each shuffle is told of ours.
    merger = jvm.org.apache.spark.storage.BlockManagerId.apply(
        "shuffle-push-merger", "127.0.0.1", service_port, jvm.scala.Option.empty()
    )
    own, ours = (rows(session).groupBy("k").sum("v") for session in (cluster.plain, cluster.ours))
    assert aggregators(ours) == {"libask"}
    for totals in (own, ours):
        rdd = totals._jdf.javaRDD()
        for shuffle in shuffles(rdd.rdd()):
            assert shuffle.shuffleMergeAllowed() or totals is ours
            if shuffle.shuffleMergeAllowed():
                shuffle.setMergerLocs(jvm.PythonUtils.toSeq([merger]))
        assert sorted((row.get(0), row.get(1)) for row in rdd.collect()) == EXPECTED
    assert bool(cluster.warnings()) == bool(layout)
