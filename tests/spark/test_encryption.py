"""Where Spark encrypts its local files, libask leaves none in the clear."""

from driver import FALLEN_BACK

KEYS = 200_000
GROUPS = f"SELECT id % {KEYS} k, sum(id) s FROM range(0, {2 * KEYS}, 1, 4) GROUP BY 1"
QUERY = f"SELECT count(*), count_if(s = 2 * k + {KEYS}) FROM ({GROUPS})"


def test_stored_totals_are_encrypted_and_nothing_is_spilled(driver):
    cluster = driver.cluster(1, {"spark.io.encryption.enabled": "true"})
    totals = cluster.ours.sql(
        "SELECT 'a secret ' || id k, count(*) FROM range(0, 9, 1, 2) GROUP BY 1"
    )
    assert len(totals.collect()) == 9
    stored = [path.read_bytes() for path in (driver.folder / "local").rglob("rdd_*")]
    assert stored
    assert not any(b"a secret" in block for block in stored)
    cluster.set({"spark.ask.memoryLimit": "2m"})
    assert cluster.ours.sql(QUERY).collect() == [(KEYS, KEYS)]
    assert cluster.metrics()[FALLEN_BACK] > 0
