"""A task that is under way through the middle, for a test to break something."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Thread
from typing import Any

from askrack.parties import Parties, Party
from harness import PATIENCE, aggregate, as_tsv, draw_records, eventually, write
from jobs import SLACK
from rack_jobs import CELLS, assert_exact

# A few of every kind, and many that any switch's cells can take.
RECORDS = draw_records(seed=8, count=400, key_count=100)
RECORDS += [(b"k%d" % (n % 300 * 7), n % 9 + 1) for n in range(3_600)]
CHUNK = as_tsv(RECORDS)
FIRST_CHUNKS = 2  # Enough to fill a block of rows, and too few to flood a slow switch.
SENDERS = 2
ROWS = "meta l4proto udp @th,64,16 0xA5C1 @th,88,8 { 1, 2 }"  # Packed or full.
USES_SWITCH = "switch, in frames of"


class Trial:
    """Its senders have all sent rows, and wait for more input."""

    def __init__(self, parties: Parties, timeout: int) -> None:
        self.parties, self.timeout, self.chunks = parties, timeout, 0
        self.hosts = parties.rack.senders[:SENDERS]
        for host in self.hosts:
            host.add_rule("output", ROWS, "accept")
        parties.env |= {"ASK_TIMEOUT": str(timeout), "ASK_LOG": "info"}
        self.switch, self.switch_address = parties.start_switch(parties.rack.middle.backend)
        self.job = parties.start_job(self.switch_address, ["-"] * SENDERS, CELLS, ["--no-combine"])
        self._await_channels([0] * SENDERS)
        self.feed_until_rows_leave(all)

    def _channels(self) -> list[int]:
        """How many each sender has had."""
        return [sender.log().count(USES_SWITCH) for sender in self.job.senders]

    def _await_channels(self, before: list[int]) -> None:
        def have_new_ones() -> bool:
            for party in self.job.parties:
                assert party.process.poll() is None, party.log()
            return all(now > then for now, then in zip(self._channels(), before, strict=True))

        eventually(have_new_ones)

    def feed(self, chunks: int) -> None:
        for sender in self.job.senders * chunks:
            write(sender.process, CHUNK)
            self.chunks += 1

    def feed_until_rows_leave(self, quorum: Callable[[Iterable[bool]], bool]) -> None:
        """From `any` sender, or from `all`. A lane keeps its blocks until its next push if the
        context is busy, so no fixed amount is sure to do."""
        before = {host: host.matched("accept") for host in self.hosts}

        def have_left() -> bool:
            time.sleep(0.2)
            if quorum(host.matched("accept") > before[host] + 1 for host in self.hosts):
                return True
            self.feed(1)
            return False

        self.feed(FIRST_CHUNKS)
        eventually(have_left)

    def end_input(self) -> None:
        """In the background, since a sender may have stopped reading."""

        def feed(sender: Party) -> None:
            assert sender.process.stdin
            with suppress(BrokenPipeError), sender.process.stdin:
                sender.process.stdin.write(CHUNK)

        for sender in self.job.senders:
            Thread(target=feed, args=[sender], daemon=True).start()
            self.chunks += 1

    def _expected(self) -> dict[bytes, int]:
        return {key: total * self.chunks for key, total in aggregate(RECORDS).items()}

    def assert_exact(self) -> Any:
        """Returns the receiver's counters."""
        assert self.job.totals(PATIENCE) == self._expected()
        return self.job.receiver.stats()

    def assert_used_again(self, interrupt: Callable[[], object]) -> Any:
        """The switch must then keep more tuples than there were before it was back. Returns the
        receiver's counters."""
        before = self._channels()
        interrupt()
        self.job.receiver.await_log(f"now uses the switch at {self.switch_address}")
        self._await_channels(before)
        earlier_tuples = self.chunks * len(RECORDS)
        self.feed(2 * self.chunks // SENDERS)
        self.end_input()
        stats = assert_exact(self.parties, self.job, self._expected())
        assert stats["kept"] * stats["tuples_sent"] > earlier_tuples
        assert stats["switch_losses"] > 0
        assert f"goes on without the switch at {self.switch_address}" in self.job.receiver.log()
        return stats

    def assert_all_name(self, *causes: str, but: Party | None = None) -> None:
        """Everyone fails once the timeout has passed, if not before."""
        deadline = time.monotonic() + self.timeout + SLACK
        for party in self.job.parties:
            if party is but:
                continue
            party.process.wait(max(deadline - time.monotonic(), 0.1))
            assert (party.process.returncode, party.output()) == (1, b""), party.log()
            for cause in causes:
                assert cause in party.log().splitlines()[-1]
