"""Where Spark encrypts its local files, libask leaves none in the clear, nor sends a key so."""

import os
import subprocess

import pytest
from driver import FALLEN_BACK

KEYS = 200_000
GROUPS = f"SELECT id % {KEYS} k, sum(id) s FROM range(0, {2 * KEYS}, 1, 4) GROUP BY 1"
QUERY = f"SELECT count(*), count_if(s = 2 * k + {KEYS}) FROM ({GROUPS})"
ENCRYPTED = {
    "spark.io.encryption.enabled": "true",
    "spark.authenticate": "true",
    "spark.authenticate.secret": "only for this test",
    "spark.network.crypto.enabled": "true",
}


@pytest.mark.parametrize(("settings", "falls_back"), [({}, True), (ENCRYPTED, False)])
def test_the_drivers_key_reaches_executors_only_encrypted(driver, settings, falls_back):
    ask, key = os.environ.get("ASK_COMMAND"), driver.folder / f"{falls_back}.key"
    if not ask:
        pytest.skip("needs ASK_COMMAND")
    subprocess.run([ask, "keygen", key], check=True, capture_output=True)
    cluster = driver.cluster(1, settings)
    command = [ask, "switch", "--listen", "127.0.0.1:0", "--key-file", key]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as switch:
        try:
            address = switch.stderr.readline().split()[-1]
            # Executors work in other folders, so they find no such file.
            path = f"/proc/self/cwd/{key.name}"
            cluster.set({"spark.ask.switch": address, "spark.ask.keyFile": path})
            assert cluster.ours.sql(QUERY).collect() == [(KEYS, KEYS)]
            assert bool(cluster.metrics().get(FALLEN_BACK)) == falls_back
            assert not falls_back or path in driver.log.read_text()
        finally:
            switch.kill()
            cluster.reset()


def test_stored_totals_are_encrypted_and_nothing_is_spilled(driver):
    cluster = driver.cluster(1, ENCRYPTED)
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
