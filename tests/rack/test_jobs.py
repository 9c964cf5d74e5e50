"""Whole tasks through the middle."""

import os
import shutil
from collections import Counter

import pytest
from askrack import text
from askrack.bridge import Bridge
from askrack.parties import Parties
from harness import PATIENCE, aggregate, as_tsv, draw_records, eventually, write
from rack_jobs import CELLS, WORDS, assert_exact, edge_records, real_words, run_records, start_words


@pytest.fixture(autouse=True)
def _patient(parties: Parties) -> None:
    """Senders wait a third of it for their channels, which a busy BMv2 sets up one by one."""
    parties.env["ASK_TIMEOUT"] = str(2 * PATIENCE)


def test_exact_with_loss_and_duplication_on_every_link(rack, parties, switch):
    words, records = real_words(400_000), edge_records()
    rack.set_faults(loss=5, duplicate=5)
    assert_exact(parties, start_words(parties, switch, words), Counter(words))
    run_records(parties, switch, records)
    assert min(rack.network.hub.matched("drop"), rack.network.hub.matched("dup")) > 30


def test_exact_with_a_wide_window_on_a_far_lossy_link(rack, parties, switch):
    """Losses are rare enough for the window to grow well past 256 rows."""
    if rack.middle.backend == "bmv2":
        pytest.skip("a P4 device keeps 256 rows")
    if not shutil.which("wirefilter"):
        pytest.skip("the delay needs vde-switch and vde-wirefilter")
    cable = rack.port_of(rack.senders[0]).cable
    cable.add_delay(20, rack.folder)
    cable.set_faults(loss=0.2, duplicate=2)
    words = real_words(5_000_000)

    def run_and_find_rows_lost():
        job = parties.start_job(switch, text.deal(words, 1, rack.folder), CELLS, WORDS)
        assert assert_exact(parties, job, Counter(words))["switch_losses"] == 0
        return rack.network.hub.matched("drop") and job.senders[0].stats()["resends"]

    eventually(run_and_find_rows_lost)


def test_two_tenants_with_the_same_keys(parties, switch):
    first = draw_records(seed=6, count=30_000, key_count=500)
    tenants = [first, [(key, value % 1000) for key, value in first]]
    jobs = [parties.start_job(switch, ["-"] * 2, CELLS, ["--no-combine"]) for _ in tenants]
    # Neither can end until both have been read from, so they hold their leases together.
    for start in range(0, len(first), 1000):
        for job, records in zip(jobs, tenants, strict=True):
            write(job.senders[start // 1000 % 2].process, as_tsv(records[start : start + 1000]))
    for job in jobs:
        for sender in job.senders:
            sender.process.stdin.close()
    for job, records in zip(jobs, tenants, strict=True):
        assert_exact(parties, job, aggregate(records))


def test_sums_that_outgrow_the_cells(parties, switch):
    # Small enough for a row, and each key's total is 46 times what 32 bits hold.
    records = [(b"k%d" % n, (-1) ** n * 20_000_000) for n in range(7)] * 5_000
    stats = run_records(parties, switch, records)
    # Each sender's first record, since no row holds a value of 0.
    assert stats["tuples_bypassed"] == len(parties.rack.senders)


def test_keeps_as_much_as_the_softswitch(parties, switch, new_rack):
    words, lease = real_words(2_000_000), ["--layout", "paper", "--cells", 1024]
    kept = assert_exact(parties, start_words(parties, switch, words, lease), Counter(words))["kept"]

    peers = Parties(new_rack(Bridge()), os.environ["ASK_COMMAND"])
    job = start_words(peers, peers.start_switch("softswitch")[1], words, lease)
    assert job.totals(PATIENCE) == Counter(words)
    reference = job.receiver.stats()["kept"]
    print(f"kept of {len(words)} words: {kept:.2%}, and by the softswitch {reference:.2%}")
    # Which key reaches a cell first, and when swaps fall, differ from run to run.
    assert kept > reference - 0.04
