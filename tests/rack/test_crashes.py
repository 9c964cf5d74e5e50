"""A party is killed, stopped or cut off midway, on links that lose and duplicate."""

import signal
import time

import pytest
from askrack.parties import Parties, Party
from askrack.rack import Rack
from harness import PATIENCE, deliver, eventually
from jobs import TIMEOUT
from rack_jobs import run_records
from trial import RECORDS, Trial

BLOWS = pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])
BRIDGES = {"dpdk"}  # The hosts' TCP crosses their process too.
FAULTS = {"loss": 2, "duplicate": 5}


@pytest.fixture(autouse=True)
def _bad_links(rack: Rack) -> None:
    rack.set_faults(**FAULTS)


def party_in(trial: Trial, role: str) -> Party:
    job = trial.job
    return {"switch": trial.switch, "receiver": job.receiver, "sender": job.senders[1]}[role]


def restart_switch(trial: Trial) -> None:
    trial.switch.process.kill()
    trial.switch.process.wait()
    rack = trial.parties.rack
    host = rack.middle.controller(rack)
    command = ["switch", "--backend", rack.middle.backend, *rack.middle.switch_options()]
    trial.parties.start("controller", host, *command, "--listen", trial.switch_address)
    eventually(lambda: trial.switch_address in host.listening())


@BLOWS
@pytest.mark.parametrize("role", ["sender", "receiver"])
def test_a_lost_host_is_named(rack: Rack, parties: Parties, role: str, blow: int) -> None:
    trial = Trial(parties, TIMEOUT)
    receiver_address = trial.job.receiver.await_log("listening on ").split()[-1]
    name = {
        "receiver": f"receiver at {receiver_address}",
        "sender": f"sender 1 at {rack.senders[1].address}:",
    }[role]
    victim = party_in(trial, role)
    deliver(victim.process, blow)
    trial.end_input()
    trial.assert_all_name(name, but=victim)

    rack.set_faults(0, 0)
    run_records(parties, trial.switch_address, RECORDS)


@BLOWS
def test_a_switch_that_never_comes_back(rack: Rack, parties: Parties, blow: int) -> None:
    trial = Trial(parties, TIMEOUT)
    deliver(trial.switch.process, blow)
    trial.end_input()
    if rack.middle.backend in BRIDGES:
        trial.assert_all_name(f"switch controlled from {trial.switch_address}")
    else:
        stats = trial.assert_exact()
        # Cells in the kernel go on working while their controller is stopped.
        assert stats["switch_losses"] > 0 or (blow == signal.SIGSTOP and stats["kept"] > 0)

    rack.set_faults(0, 0)
    restart_switch(trial)
    run_records(parties, trial.switch_address, RECORDS)


def test_a_switch_that_restarts_is_used_again(parties: Parties) -> None:
    trial = Trial(parties, PATIENCE)
    trial.assert_used_again(lambda: restart_switch(trial))


def test_a_switch_that_udp_could_not_reach_is_used_again(rack: Rack, parties: Parties) -> None:
    trial = Trial(parties, PATIENCE)

    def block_udp() -> None:
        rack.set_faults(loss=100, duplicate=0)
        trial.feed_until_rows_leave(any)
        trial.job.receiver.await_log("goes on without the switch")
        rack.set_faults(**FAULTS)

    trial.assert_used_again(block_udp)


@pytest.mark.parametrize("seconds", [0.2, 1], ids=["brief", "past a stall"])
@pytest.mark.parametrize("role", ["switch", "sender", "receiver"])
def test_a_stop_does_no_harm(parties: Parties, role: str, seconds: float) -> None:
    trial = Trial(parties, TIMEOUT)
    victim = party_in(trial, role).process
    deliver(victim, signal.SIGSTOP)
    trial.end_input()
    time.sleep(seconds)
    victim.send_signal(signal.SIGCONT)
    stats = trial.assert_exact()
    if seconds < 1:
        assert stats["kept"] > 0
