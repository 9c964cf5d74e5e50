"""Jobs that share a group's name, as real processes of `ask allreduce` at one `ask switch`."""

import os
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

LAUNCHES = int(os.environ.get("ASK_LAUNCHES", "6"))
LAUNCHES_AT_ONCE = 6
# In this order, the first two would form a group, and so would the last two.
RANKS_OF_TWO_JOBS = [("a", 0, 1), ("b", 1, 200), ("a", 1, 2), ("b", 0, 100)]

Process = subprocess.Popen[bytes]


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Site:
    def __init__(self, running: ExitStack) -> None:
        self._running = running
        self.address = "127.0.0.1:0"
        self.start_switch()
        assert self.switch.stderr
        self.address = self.switch.stderr.readline().split()[-1].decode()

    def _start(self, *arguments: str, **variables: str) -> Process:
        pipe = subprocess.PIPE
        command = [os.environ["ASK_COMMAND"], *arguments]
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables)
        self._running.enter_context(process)
        self._running.callback(process.kill)
        return process

    def start_switch(self) -> None:
        self.switch = self._start("switch", "--listen", self.address)

    def start_rank(self, rank: int, name: str = "job", **variables: str) -> Process:
        """It joins once it is given its number."""
        options = ["--group", name, "--rank", str(rank), "--ranks", "2", "--type", "i32", "-", "-"]
        process = self._start(
            "allreduce", *options, ASK_SWITCH=self.address, ASK_BACKEND="softswitch", **variables
        )
        threads = Path(f"/proc/{process.pid}/task")
        wait_until(lambda: len(list(threads.iterdir())) > 1 or process.poll() is not None)
        assert process.poll() is None
        return process

    def assert_job_works(self) -> None:
        ranks = [self.start_rank(0), self.start_rank(1)]
        give(ranks, [5, 6])
        assert [outcome(rank) for rank in ranks] == [11, 11]


def give(ranks: list[Process], numbers: list[int]) -> None:
    for rank, number in zip(ranks, numbers, strict=True):
        assert rank.stdin
        rank.stdin.write(struct.pack("i", number))
        rank.stdin.close()


def outcome(rank: Process) -> int | str:
    assert rank.stdout and rank.stderr
    failed, result = rank.wait(60), rank.stdout.read()
    assert not (failed and result)
    return rank.stderr.read().decode() if failed else int(struct.unpack("i", result)[0])


@pytest.fixture
def site() -> Iterator[Site]:
    with ExitStack() as running:
        yield Site(running)


@pytest.mark.parametrize("variable", ["ASK_RUN", "SLURM_JOB_ID"])
def test_two_jobs_with_ids_of_their_own_get_their_own_sums(site: Site, variable: str) -> None:
    ranks = [site.start_rank(rank, "job", **{variable: job}) for job, rank, _ in RANKS_OF_TWO_JOBS]
    give(ranks, [number for _, _, number in RANKS_OF_TWO_JOBS])
    assert [outcome(rank) for rank in ranks] == [3, 300, 3, 300]


@pytest.mark.parametrize(("run", "is_switch_late"), [("", False), ("", True), ("same", False)])
def test_two_jobs_that_look_alike_both_fail(site: Site, run: str, is_switch_late: bool) -> None:
    for _ in range(LAUNCHES // LAUNCHES_AT_ONCE):
        names = ["job", *(f"job {launch}" for launch in range(1, LAUNCHES_AT_ONCE))]
        launches = [
            [site.start_rank(rank, name, ASK_RUN=run) for _, rank, _ in RANKS_OF_TWO_JOBS]
            for name in names
        ]
        if is_switch_late:
            site.switch.kill()
            site.switch.wait()
        for ranks in launches:
            give(ranks, [number for _, _, number in RANKS_OF_TWO_JOBS])
        if is_switch_late:
            time.sleep(0.3)  # By then they dial at their slowest.
            site.start_switch()
        for error in (str(outcome(rank)) for ranks in launches for rank in ranks):
            assert "rank 0 came twice" in error or "rank 1 came twice" in error
            assert "ASK_RUN" in error
    site.assert_job_works()


def test_a_job_runs_again_under_its_name_after_an_end_or_a_crash(site: Site) -> None:
    site.assert_job_works()
    crashing = site.start_rank(0)
    give([crashing], [1000])
    top = [os.environ["ASK_COMMAND"], "top", "--once", "--switch", site.address]
    wait_until(
        lambda: b"job" in subprocess.run(top, env={}, capture_output=True, check=True).stdout
    )
    crashing.kill()
    crashing.wait()
    site.assert_job_works()
