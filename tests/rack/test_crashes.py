"""A party is killed or stopped midway, on links that lose and duplicate."""

import signal
import time
from contextlib import suppress
from threading import Thread

import pytest
from harness import PATIENCE, aggregate, as_tsv, draw_records, write
from jobs import SLACK, TIMEOUT
from rack_jobs import CELLS, run_records

RECORDS = draw_records(seed=8, count=4_000, key_count=500)
CHUNK = as_tsv(RECORDS)
MIDWAY_BYTES = 100_000


class Trial:
    """A task whose senders have all sent rows, and wait for more input."""

    def __init__(self, parties, role):
        rack = parties.rack
        rack.set_faults(loss=2, duplicate=5)
        parties.env["ASK_TIMEOUT"] = str(TIMEOUT)
        self.switch, self.switch_address = parties.start_switch(rack.middle.backend)
        self.job = parties.start_job(self.switch_address, ["-"] * 2, CELLS, ["--no-combine"])
        receiver_address = self.job.receiver.await_log("listening on ").split()[-1]
        self.victim, self.name = {
            "switch": (self.switch, self.switch_address),
            "receiver": (self.job.receiver, f"receiver at {receiver_address}"),
            "sender": (self.job.senders[1], f"sender 1 at {rack.senders[1].address}:"),
        }[role]
        self.chunks = 0
        cables = [rack.port_of(host).cable for host in rack.senders[:2]]
        deadline = time.monotonic() + PATIENCE
        while any(cable.carried_bytes()[1] < MIDWAY_BYTES for cable in cables):
            assert time.monotonic() < deadline
            for sender in self.job.senders:
                write(sender.process, CHUNK)
                self.chunks += 1

    def end_input(self):
        """In the background, since a sender may have stopped reading."""

        def feed(process):
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(CHUNK)

        for sender in self.job.senders:
            Thread(target=feed, args=[sender.process], daemon=True).start()
            self.chunks += 1

    def assert_exact(self):
        assert self.job.totals(PATIENCE) == aggregate(RECORDS * self.chunks)
        assert self.job.receiver.stats()["kept"] > 0


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])
@pytest.mark.parametrize("role", ["switch", "sender", "receiver"])
def test_exact_or_named(parties, role, blow):
    trial = Trial(parties, role)
    trial.victim.process.send_signal(blow)
    deadline = time.monotonic() + TIMEOUT + SLACK
    trial.end_input()
    survivors = [party for party in trial.job.parties if party is not trial.victim]
    for party in survivors:
        party.process.wait(max(deadline - time.monotonic(), 0.1))
    if role == "switch" and trial.job.receiver.process.returncode == 0:
        # Cells in the kernel or in a device go on working without their controller.
        trial.assert_exact()
    else:
        for party in survivors:
            assert (party.process.returncode, party.output()) == (1, b""), party.log()
            error = party.log().splitlines()[-1]
            assert role in error
            assert trial.name in error

    parties.rack.set_faults(0, 0)
    address = trial.switch_address
    if role == "switch":
        trial.switch.process.kill()
        trial.switch.process.wait()
        _, address = parties.start_switch(parties.rack.middle.backend)
    run_records(parties, address, RECORDS)


@pytest.mark.parametrize("role", ["switch", "sender", "receiver"])
def test_a_brief_stop_does_no_harm(parties, role):
    trial = Trial(parties, role)
    trial.victim.process.send_signal(signal.SIGSTOP)
    trial.end_input()
    time.sleep(TIMEOUT / 6)
    trial.victim.process.send_signal(signal.SIGCONT)
    trial.assert_exact()
