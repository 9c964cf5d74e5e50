"""BMv2 restarts under a controller that stays."""

import time

import pytest
from askrack.cable import End
from askrack.rack import DEVICE_ADDRESS
from harness import PATIENCE, as_tsv, draw_records, write
from rack_jobs import CELLS, run_records


@pytest.mark.parametrize("set_up_again", [True, False])
def test_a_restart_fails_everyone_by_the_switchs_name(rack, parties, set_up_again):
    _, switch = parties.start_switch("bmv2")
    timeout = ["--timeout", 8]
    job = parties.start_job(switch, ["-"] * 3, [*CELLS, *timeout], ["--no-combine", *timeout])
    chunk = as_tsv((b"k%d" % (n % 100), 1) for n in range(4_000))
    deadline = time.monotonic() + PATIENCE
    for host, sender in zip(rack.senders, job.senders, strict=True):
        while End(host, "eth0").carried_bytes()[1] < 100_000:
            assert time.monotonic() < deadline
            write(sender.process, chunk)

    rack.middle.kill()
    rack.middle.boot()
    if set_up_again:
        rack.middle.set_up()
    for sender in job.senders:
        sender.process.stdin.close()
    for party in job.parties:
        party.process.wait(PATIENCE)
        print(f"{party.name}: {party.log()}")
    for party in job.parties:
        assert (party.process.returncode, party.output()) == (1, b"")
        error = party.log().splitlines()[-1]
        assert "switch" in error
        assert switch in error or DEVICE_ADDRESS in error

    if not set_up_again:
        rack.middle.set_up()
    records = draw_records(seed=7, count=4_000, key_count=100)
    run_records(parties, switch, records)
