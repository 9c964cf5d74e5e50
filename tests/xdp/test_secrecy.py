"""With a key, data crosses XDP in clear only for those who name it."""

import os
from array import array
from collections import Counter
from collections.abc import Callable

import pytest
from askrack.parties import Parties
from askrack.rack import Rack
from askrack.xdp import Xdp
from harness import PATIENCE
from rack_jobs import CELLS, start_words

# Byte 4 of a frame has its flags, and 128 among them says that it is sealed.
CLEAR_FRAME = "meta l4proto udp @th,64,16 0xA5C1 @th,96,8 & 128 == 0"
WARNING = "cannot read encrypted data"


@pytest.fixture
def parties(new_rack: Callable[..., Rack]) -> Parties:
    rack = new_rack(Xdp(), senders=2)
    for host in rack.senders:
        host.add_rule("output", CLEAR_FRAME, "accept")
    return Parties(rack, os.environ["ASK_COMMAND"])


def has_sent_in_clear(parties: Parties) -> bool:
    return any(host.matched("accept") for host in parties.rack.senders)


@pytest.mark.parametrize("backend", ["auto", "xdp"])
def test_a_task_goes_round_it_unless_the_receiver_names_it(parties: Parties, backend: str) -> None:
    words = [b"%d" % (n % 100) for n in range(5000)]
    switch = parties.start_switch("xdp")[1]
    job = start_words(parties, switch, words, recv=[*CELLS, "--backend", backend])
    assert job.totals(PATIENCE) == Counter(words)
    is_named = backend == "xdp"
    assert job.receiver.stats()["backend"] == ("xdp" if is_named else "none")
    assert (WARNING in job.receiver.log()) != is_named
    assert has_sent_in_clear(parties) == is_named


@pytest.mark.parametrize("backends", [("auto", "auto"), ("xdp", "auto"), ("xdp", "xdp")], ids=str)
def test_a_group_goes_round_it_unless_every_rank_names_it(
    parties: Parties, backends: tuple[str, str]
) -> None:
    switch, source = parties.start_switch("xdp")[1], parties.rack.folder / "in"
    source.write_bytes(array("i", range(5000)))
    ranks = []
    for rank, (host, backend) in enumerate(zip(parties.rack.senders, backends, strict=True)):
        group = ["--group", "g", "--rank", rank, "--ranks", 2, "--switch", switch]
        own = ["--backend", backend, "--type", "i32", "--stats", "stats.json", source, "-"]
        ranks.append(parties.start(f"rank {rank}", host, "allreduce", *group, *own))
    is_named = "auto" not in backends
    for party in ranks:
        assert party.process.wait(PATIENCE) == 0, party.log()
        assert party.output() == array("i", range(0, 10000, 2)).tobytes()
        assert party.stats()["backend"] == ("xdp" if is_named else "none")
        assert (WARNING in party.log()) != is_named
    assert has_sent_in_clear(parties) == is_named
