"""Whole tasks on a rack, checked against Python's own totals."""

import random

import pytest
from askrack import text
from harness import PATIENCE, aggregate, as_tsv, draw_records

WORDS = ["--words", "--no-combine"]
CELLS = ["--cells", 256]  # So few that rows are absorbed, forwarded and swapped out all along.


def real_words(size):
    if not text.GCIDE.exists():
        pytest.skip("dict-gcide is not installed")
    return text.gcide_words(size)


def edge_records():
    """Keys that fill or just miss each group, or look padded, and values around 32 bits."""
    ends = [0, 1, 0xBF, *range(0xC0, 0xD1), 0xFF]
    sizes = [*range(10), 15, 16, 300]
    keys = [
        fill * size + bytes([end]) for fill in (b"\0", b"\xff") for size in sizes for end in ends
    ]
    values = [
        0,
        *(s * (2**n + d) for s in (1, -1) for n in (1, 25, 31, 32, 50) for d in (-1, 0, 1)),
    ]
    dice = random.Random(4)
    small = [(key, dice.randrange(-9, 10)) for key in dice.choices(keys, k=20_000)]
    large = [(key, dice.choice(values)) for key in keys * 3]
    limits = [(b"most", 2**63 - 1), (b"least", -(2**63)), (b"nil", 0), (b"gone", 5), (b"gone", -5)]
    records = small + large + limits + draw_records(seed=5, count=10_000, key_count=1_000)
    dice.shuffle(records)
    return records


def start_records(parties, switch, records, name="records"):
    senders = len(parties.rack.senders)
    parts = [parties.rack.folder / f"{name}{rank}" for rank in range(senders)]
    for rank, part in enumerate(parts):
        part.write_bytes(as_tsv([(b"first", 0), *records[rank::senders]]))
    return parties.start_job(switch, parts, recv=CELLS, send=["--no-combine"])


def start_words(parties, switch, words, recv=CELLS):
    parts = text.deal(words, len(parties.rack.senders), parties.rack.folder)
    return parties.start_job(switch, parts, recv=recv, send=WORDS)


def assert_exact(parties, job, expected):
    """Returns the receiver's counters, which must show that the switch took part."""
    assert job.totals(PATIENCE) == expected
    stats = job.receiver.stats()
    assert stats["backend"] == parties.rack.middle.backend
    assert stats["cells_drained"] > 0
    assert stats["kept"] > 0
    return stats


def totals_of(records):
    return aggregate([(b"first", 0), *records])


def run_records(parties, switch, records):
    return assert_exact(parties, start_records(parties, switch, records), totals_of(records))
