"""The tofino backend on the path. Each pipe has registers of its own, and a sender's port may be in
any of them."""

import os
import signal
import time

import pytest
from askrack.parties import Parties
from device_model import Tofino
from harness import PATIENCE, aggregate, as_tsv, deliver, draw_records
from trial import FIRST_CHUNKS, Trial

TENANTS = 3


@pytest.mark.parametrize("faults", [[], ["--loss", 1, "--duplicate", 5]], ids=["clean", "lossy"])
def test_tenants_in_several_pipes_get_rows_from_the_others(new_rack, tmp_path, faults):
    tofino = Tofino(*faults)
    parties = Parties(new_rack(tofino), os.environ["ASK_COMMAND"])
    _, switch = parties.start_switch("tofino")
    # A lease is held until its senders' input ends. The first two fill a pipe each.
    jobs = [
        parties.start_job(switch, ["-"] * 3, recv=["--cells", 8192], send=["--no-combine"])
        for _ in range(TENANTS)
    ]
    expected = []
    for tenant, job in enumerate(jobs):
        # The tenants have the same keys, so that a cell shared by mistake would show.
        rows = [(key, value + tenant) for key, value in draw_records(1, 30_000, 2000)]
        expected.append(aggregate(rows))
        for rank, sender in enumerate(job.senders):
            sender.process.stdin.write(as_tsv(rows[rank::3]))
            sender.process.stdin.close()
    for job, totals in zip(jobs, expected, strict=True):
        assert job.totals(PATIENCE) == totals
        assert job.receiver.stats()["kept"] > 0.2

    for pipe in tofino.model.stop()["pipes"][:TENANTS]:
        assert pipe["steered_rows"] > pipe["rows"] / 2


def test_a_device_that_keeps_frames_waiting_for_seconds_is_not_given_up(new_rack):
    """As BMv2 does under load."""
    tofino = Tofino()
    trial = Trial(Parties(new_rack(tofino), os.environ["ASK_COMMAND"]), timeout=60)
    deliver(tofino.model.process, signal.SIGSTOP)
    trial.feed(FIRST_CHUNKS)
    trial.end_input()
    time.sleep(2)
    tofino.model.process.send_signal(signal.SIGCONT)
    stats = trial.assert_exact()
    assert (stats["switch_losses"], stats["backend"]) == (0, "tofino")


def test_only_the_controllers_port_may_control(new_rack):
    parties = Parties(new_rack(Tofino(), senders=0), os.environ["ASK_COMMAND"])
    command = ["switch", "--backend", "tofino", *parties.rack.middle.switch_options()]
    stranger = parties.start("stranger", parties.rack.receiver, *command, "--listen", "127.0.0.1:0")
    assert stranger.process.wait(PATIENCE) == 1
    assert "not on the controller's port" in stranger.log()
