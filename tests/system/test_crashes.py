"""A party is killed or stopped at a random moment, on a network that drops and duplicates UDP.

ASK_CRASH_SEEDS=FIRST-LAST picks the seeds that each case runs. A seed fixes the moment as a share
of an undisturbed run, and the victim among the senders. The kernel picks the frames to drop.
"""

import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from subprocess import TimeoutExpired

import pytest
from harness import Finished, Process, assert_refused, deliver, eventually, finish, output, totals
from jobs import EXPECTED, SLACK, TIMEOUT, Job, Rack, without_log

FIRST_SEED, LAST_SEED = map(int, os.environ.get("ASK_CRASH_SEEDS", "1-3").split("-"))
TRIALS_AT_ONCE = 3  # They mostly wait.
LOSS_PERCENT, DUPLICATE_PERCENT = 5, 10

BLOWS = ["kill", "stop", "stop_briefly", "stop_past_the_timeout"]
CASES = [(role, blow) for role in ("switch", "sender", "receiver") for blow in BLOWS]


def time_undisturbed_run(rack: Rack) -> float:
    switch, address = rack.start_switch()
    job = rack.start_job(address)
    job.assert_exact()
    switch.terminate()
    assert output(finish(switch)) == b""
    assert 0 < job.stats()["tuples_forwarded"] < job.stats()["tuples_sent"]
    return job.stats()["seconds"]


@pytest.fixture(scope="module")
def faulty_rack(shared_rack: Rack) -> Rack:
    shared_rack.env |= {"ASK_TIMEOUT": str(TIMEOUT)}
    for host in shared_rack.hosts:
        host.drop_udp(LOSS_PERCENT)
        host.duplicate_udp(DUPLICATE_PERCENT)

    def run_and_find_all_struck() -> bool:
        """A sender has so few datagrams that a run may spare it."""
        time_undisturbed_run(shared_rack)
        return all(host.matched("drop") and host.matched("dup") for host in shared_rack.hosts)

    eventually(run_and_find_all_struck)
    return shared_rack


class Trial:
    def __init__(self, rack: Rack, role: str, dice: random.Random) -> None:
        self.rack = rack
        self.role = role
        self.rank = dice.randrange(len(rack.senders))
        self.switch, self.switch_address = rack.start_switch()
        self.began = time.monotonic()
        self.job: Job = rack.start_job(self.switch_address)
        self.parties = [self.job.receiver, *self.job.senders]
        self.victim = {
            "switch": self.switch,
            "receiver": self.job.receiver,
            "sender": self.job.senders[self.rank],
        }[role]

    def strike(self, blow: str) -> None:
        if blow.startswith("stop"):
            deliver(self.victim, signal.SIGSTOP)
        else:
            self.victim.kill()
        if blow == "stop_briefly":
            time.sleep(TIMEOUT / 6)
            self.victim.send_signal(signal.SIGCONT)
        elif blow == "restart":
            self.victim.wait()
            listen = ["switch", "--listen", self.switch_address]
            self.switch = self.rack.start(self.rack.switch, *listen)

    def names_of_victim(self) -> list[str]:
        sender = f"sender {self.rank} at {self.rack.senders[self.rank].address}:"
        return {
            "switch": [f"softswitch at {self.switch_address}"],
            "receiver": [f"receiver at {self.job.address}"],
            "sender": [sender, f'never joined task "t" (rank {self.rank})'],
        }[self.role]

    def assert_exact_or_refused(self, party: Process, ended: Finished) -> None:
        if ended.returncode:
            assert_refused(ended)
        elif party is self.job.receiver:
            assert totals(ended) == EXPECTED
        else:
            assert output(ended) == b""

    def assert_names_victim(self, ended: Finished) -> None:
        """A sender that never got in knows only the receiver that it tried."""
        never_joined = f'joining task "t" at {self.job.address}'
        message = ended.stderr.decode()
        assert any(name in message for name in [*self.names_of_victim(), never_joined]), message

    def close(self) -> None:
        for process in {self.switch, self.victim, *self.parties}:
            process.kill()
            with process:
                pass


def finish_by(process: Process, deadline: float) -> Finished:
    with suppress(TimeoutExpired):
        stdout, stderr = process.communicate(timeout=max(deadline - time.monotonic(), 0.1))
        return without_log(Finished(process.args, process.returncode, stdout, stderr))
    raise AssertionError(f"still running after the timeout and the slack: {process.args}")


def judge(trial: Trial, blow: str, moment: float) -> tuple[str, float]:
    """Returns how the task ended, and the seconds from the blow to the last survivor's end."""
    time.sleep(max(trial.began + moment - time.monotonic(), 0))
    trial.strike(blow)
    struck = time.monotonic()
    survivors = [p for p in trial.parties if p is not trial.victim or blow == "stop_briefly"]
    ends = {party: finish_by(party, struck + TIMEOUT + SLACK) for party in survivors}
    seconds = time.monotonic() - struck
    # The backend is named, so a task whose switch is gone before it has opened must not run.
    failed_to_open = trial.role == "switch" and ends[trial.job.receiver].stderr.startswith(
        b"ask: cannot use backend softswitch"
    )
    for party, ended in ends.items():
        trial.assert_exact_or_refused(party, ended)
        if ended.returncode:
            assert blow != "stop_briefly", ended.stderr
            assert trial.role != "switch" or failed_to_open, ended.stderr
            trial.assert_names_victim(ended)

    if blow == "stop_past_the_timeout":
        trial.victim.send_signal(signal.SIGCONT)
    if blow == "stop_past_the_timeout" and trial.victim is not trial.switch:
        ends[trial.victim] = finish_by(trial.victim, time.monotonic() + TIMEOUT + SLACK)
        trial.assert_exact_or_refused(trial.victim, ends[trial.victim])

    whole = [party for party, ended in ends.items() if ended.returncode == 0]
    if whole and trial.job.receiver in ends:
        assert trial.job.receiver in whole, "a sender succeeded, and the receiver did not"
    if trial.role != "switch" or blow not in ("kill", "stop"):
        assert trial.switch.poll() is None, finish(trial.switch)
    if whole:
        return "exact", seconds
    messages = b"".join(ends[party].stderr for party in survivors)
    is_early = b"joining task" in messages or b"never joined" in messages
    return "error before all had joined" if is_early else "error midway", seconds


@pytest.mark.parametrize(("role", "blow"), [*CASES, ("switch", "restart")])
def test_exact_or_named(faulty_rack: Rack, role: str, blow: str) -> None:
    def run_trial(seed: int) -> tuple[str, float]:
        dice = random.Random(f"{role} {blow} {seed}")
        run_seconds = time_undisturbed_run(faulty_rack)  # Each time, since the load changes.
        trial = Trial(faulty_rack, role, dice)
        try:
            return judge(trial, blow, dice.uniform(0, 1.1 * run_seconds))
        except AssertionError as error:
            raise AssertionError(f"with ASK_CRASH_SEEDS={seed}-{seed}") from error
        finally:
            trial.close()

    with ThreadPoolExecutor(TRIALS_AT_ONCE) as pool:
        outcomes, seconds = zip(*pool.map(run_trial, range(FIRST_SEED, LAST_SEED + 1)), strict=True)
    print(f"{dict(Counter(outcomes))}; the last survivor ended within {max(seconds):.2f} s")
