"""The program for groups on BMv2: whole jobs in the rack, and single packets."""

import os
import re
import struct
import subprocess
import time
from array import array

import pytest
import wire
from askrack.bmv2 import Bmv2ForGroups
from askrack.cable import Quality
from askrack.parties import Parties
from group.test_federated import central_accuracy, digits  # noqa: F401
from group_jobs import (
    WRAPPED_A_CHUNK,
    WRAPPING,
    check_floats,
    check_integers,
    integers,
    wrapped_sum,
)
from harness import PATIENCE
from test_packets import EXCHANGE_CHANNEL, Tap, full_row

CHUNK, QUERY, RESULT, MISSING, REPLICA, BLANK_POOL = 16, 17, 18, 19, 20, 0x83
TOKEN, POOL, AGAIN = 0x1122334455667701, 3, 8


@pytest.fixture
def middle():
    return Bmv2ForGroups()


class Group:
    def __init__(self, rack, hosts):
        self.rack, self.hosts = rack, hosts
        self.parties = Parties(rack, os.environ["ASK_COMMAND"])
        self.switch = self.parties.start_switch("bmv2")[1]

    def start(self, inputs, *options):
        ranks = []
        for rank, (host, data) in enumerate(zip(self.hosts, inputs, strict=True)):
            source = self.rack.folder / f"in{rank}"
            source.write_bytes(data)
            place = ["--group", "g", "--rank", rank, "--ranks", len(inputs)]
            place += self.parties.options_for(self.switch)
            own = [*place, *options, "--stats", "stats.json", source, "-"]
            ranks.append(self.parties.start(f"rank {rank}", host, "allreduce", *own))
        return ranks

    def reduce(self, inputs, *options):
        ranks = self.start(inputs, *options)
        for party in ranks:
            assert party.process.wait(PATIENCE) == 0, party.log()
        (result,) = {party.output() for party in ranks}
        return array(inputs[0].typecode, result), ranks[0].stats()["backend"] == "bmv2"


def received(rack, host):
    return rack.port_of(host).cable.carried_bytes()[0]


def test_every_type_with_loss_and_with_ranks_that_share_a_port(new_rack, middle):
    rack = new_rack(middle, quality=Quality(loss=5, duplicate=5))
    group = Group(rack, [*rack.senders, rack.senders[0], rack.controller])
    check_integers(group.reduce, ranks=5, count=1_201)
    check_floats(group.reduce, ranks=5, count=1_201)
    assert rack.network.hub.matched("dup") > 0


def test_results_reach_each_member_once_and_nobody_else(rack):
    group, chunks = Group(rack, rack.senders), 1_000
    inputs = integers("u32", 3, WRAPPED_A_CHUNK * chunks)
    assert group.reduce(inputs, *WRAPPING) == (wrapped_sum(inputs), True)
    on_the_wire = 214 * chunks
    for host in rack.senders:
        assert on_the_wire < received(rack, host) < 1.5 * on_the_wire
    assert received(rack, rack.receiver) < on_the_wire / 50


def test_a_group_outlives_a_restart(rack):
    group = Group(rack, rack.senders)
    inputs = integers("u32", 3, 300_000)
    ranks = group.start(inputs, *WRAPPING, "--timeout", 8)
    deadline = time.monotonic() + PATIENCE
    while received(rack, rack.senders[0]) < 100_000:
        assert time.monotonic() < deadline
    rack.middle.kill()
    rack.middle.boot()
    rack.middle.set_up()
    for party in ranks:
        assert (party.process.wait(PATIENCE), party.output()) == (0, wrapped_sum(inputs).tobytes())
        assert "goes on without its switch" in party.log()
    inputs = integers("u32", 3, 1_000)
    assert group.reduce(inputs, *WRAPPING) == (wrapped_sum(inputs), True)


@pytest.mark.parametrize("options", [[], ["--secure"]], ids=["plain", "secure"])
def test_federated_learning(rack, parties, digits, options):  # noqa: F811
    env = parties.env | {"ASK_BACKEND": "bmv2", "ASK_SWITCH": parties.start_switch("bmv2")[1]}
    ranks = [
        host.start(
            [os.environ["FEDERATED"], str(rank), "3", str(digits), *options],
            env=env,
            stdout=subprocess.PIPE,
        )
        for rank, host in enumerate([rack.receiver, *rack.senders])
    ]
    rack.receiver.add_rule("input", f"meta l4proto udp @th,88,8 {RESULT} meta length 200", "accept")
    said = [rank.communicate(timeout=10 * PATIENCE)[0].decode() for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * 4
    accuracy, packets = float(re.search(r"[\d.]+", said[0])[0]), rack.receiver.matched("accept")
    chunks = 60 * (24 if options else 22)  # Rounds, of 650 weights and their checks.
    print(f"{accuracy:.2f}%; the server got {packets} packets for {chunks} chunks")
    assert accuracy >= central_accuracy() - 1
    assert 0.9 * chunks < packets < 1.5 * chunks


class Member(Tap):
    def __init__(self, rack, host, number):
        super().__init__(rack, host)
        self.number, self.own = number, TOKEN & ~0xFF | number

    def frame(self, kind, lap, value=0, token=TOKEN, cell=5):
        offered = 0b11 & ~(1 << self.number) if kind == CHUNK else self.own % 2**32
        head = wire.HEADER.pack(0xA5C1, 2, kind, 2, 1, 172, token, cell << 8 | POOL, lap, offered)
        return head + struct.pack(">IIHH4x32I", 0, 0, 32, self.number, *[value] * 32)

    def answer(self):
        """Its type, lap, label's flags and words."""
        data = self.payload()
        _, _, kind, _, _, _, token, _, lap, _ = wire.HEADER.unpack_from(data)
        assert token == self.own
        return kind, lap, data[43], set(struct.unpack_from(">32I", data, 44))

    def query(self, lap):
        self.tell_device(self.frame(QUERY, lap))
        return self.answer()


def open_pool(controller, old, token):
    assert controller.exchange(EXCHANGE_CHANNEL, POOL, old, token) == old
    blank = wire.frame(BLANK_POOL, wire.Token(token, 5 << 8 | POOL), full_row())
    controller.ask_device(blank[:20] + b"\xff" * 4 + blank[24:])


def test_late_repeated_and_foreign_frames_change_nothing(rack):
    controller = Tap(rack, rack.controller)
    open_pool(controller, 0, TOKEN)
    first, second = (Member(rack, rack.senders[number], number) for number in range(2))
    for member in (first, second):
        assert member.ask_device(member.frame(REPLICA, 0))[32:36] == b"\0\0\0\1"
    assert first.query(0)[0] == MISSING

    for lap, late in [(0, 2), (1, 0), (2, 1)]:
        first.tell_device(first.frame(CHUNK, late, 100))
        first.tell_device(first.frame(CHUNK, lap, 100, token=TOKEN + 256))
        for _ in range(2):
            first.tell_device(first.frame(CHUNK, lap, 2**32 - 1))
        first.ask_device(first.frame(REPLICA, 0))  # By now the switch has seen those.
        assert second.query(lap)[0] == MISSING
        for _ in range(2):
            second.tell_device(second.frame(CHUNK, lap, 8 + lap))
        assert first.answer() == second.answer() == (RESULT, lap, 0, {7 + lap})
        assert second.query(lap) == (RESULT, lap, AGAIN, {7 + lap})

    # The next tenant of the cell can learn nothing of this one's sums.
    open_pool(controller, TOKEN, TOKEN + 256)
    first.own += 256
    first.tell_device(first.frame(QUERY, 2**32 - 1, token=TOKEN + 256))
    first.tell_device(first.frame(QUERY, 0, token=TOKEN + 256))
    assert first.answer()[3] == {0}
