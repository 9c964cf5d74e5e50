"""`ask conform` passes the softswitch, and names what is wrong with a faulty one."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import address_of, ask, assert_refused, free_address, output
from table import named, read_table

MANUAL = (Path(__file__).parents[2] / "docs/reference/command.md").read_text()


def quirk(name):
    return ["--backend", os.environ["QUIRKY"], "--device", name]


@pytest.mark.parametrize("is_daemon", [False, True])
@pytest.mark.parametrize(
    ("layout", "granted"),
    [
        ("wide", "8/4/4, packed rows"),
        ("paper", "16/8/0, full rows"),
        ("32/0/0", "32/0/0, packed rows"),
        ("0/0/8", "0/0/8, packed rows"),
    ],
)
def test_softswitch_passes(start, layout, granted, is_daemon):
    switch = address_of(start("switch", "--listen", "127.0.0.1:0")) if is_daemon else ""
    options = ["--layout", layout, "--frames", 1500, "--seed", 7]
    table = read_table(output(ask("conform", *options, env={"ASK_SWITCH": switch})))
    assert named(table, "ok") == list(table)
    assert granted in table["attach"].note
    assert table["mix"].frames >= 1500
    for name in table:
        assert f"`{name}`" in MANUAL


def test_the_tofino_backend_passes_on_the_model():
    command = [os.environ["P4_MODEL"], "--target", "tofino1", "--pipes", "4"]
    with subprocess.Popen([*command, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as model:
        try:
            device = model.stdout.readline().decode().split()[1]
            table = read_table(output(ask("conform", "--backend", "tofino", "--device", device)))
        finally:
            model.kill()
    assert table["attach"].note.startswith("tofino: ")
    assert named(table, "skipped") == ["min", "max"]


def test_small_leases_pass(start):
    switch = address_of(start("switch", "--listen", "127.0.0.1:0", "--lease-cells", 4))
    table = read_table(output(ask("conform", "--switch", switch, "--frames", 100)))
    assert " 4 cells" in table["attach"].note


def test_the_seed_picks_the_mix():
    def mix(seed):
        return read_table(output(ask("conform", "--layout", "paper", "--seed", seed)))["mix"]

    assert mix(1) == mix(1)
    assert len({mix(seed) for seed in range(1, 6)}) > 1


@pytest.mark.parametrize(
    ("fault", "check", "summary"),
    [
        ("no-probe-acks", "relays", "no answer"),
        ("early-swap", "swap", "epoch: expected 0x1, got 0x2"),
        ("acks-twice", "claiming", "an answer too many"),
        ("dead-array", "read", "value of slot 13: expected 0x00000014, got 0x00000000"),
        ("late-clear", "clear", "an answer too many"),
        ("loose-pairs", "partial keys", "type: expected full row, got ACK of rows"),
        ("saturates", "32-bit wrap", "value of slot 0"),
        ("any-epoch", "row epochs", "type: expected full row, got ACK of rows"),
        ("forwards-stale", "stale rows", "an answer too many"),
        ("no-seq-wrap", "laps", "no answer"),
        ("short-index", "wrong tokens", "an answer too many"),
        ("dirty-channel", "two channels", "no answer"),
        ("dirty-lease", "fresh lease", "epoch: expected 0, got 0x2"),
        ("min-is-max", "min", "digest of the values discarded"),
        ("no-discards", "min", "digest of the values discarded"),
    ],
)
def test_a_fault_is_named(fault, check, summary):
    finished = ask("conform", *quirk(fault), "--layout", "paper", "--frames", 100)
    table = read_table(finished.stdout)
    assert finished.returncode == 1
    assert named(table, "FAILED")[0] == check
    assert table[check].note.startswith(summary)
    assert f'first in "{check}"' in finished.stderr.decode()
    assert re.findall(rb"^    (\w+) ", finished.stdout, re.MULTILINE) == [
        b"sent",
        b"expected",
        b"got",
    ]
    assert "mix" in table


def test_min_must_not_have_full_rows():
    table = read_table(ask("conform", *quirk("full-min"), "--layout", "paper").stdout)
    assert named(table, "FAILED") == ["min", "max"]
    assert "has full rows" in table["min"].note


def test_a_dirty_channel_fails_its_own_check():
    table = read_table(ask("conform", *quirk("dirty-channel"), "--frames", 1).stdout)
    assert "fresh channel" in named(table, "FAILED")


@pytest.mark.parametrize(("fault", "check"), [("late-clear", "clear"), ("acks-twice", "claiming")])
def test_a_fault_is_found_in_a_daemon_with_packed_rows(start, fault, check):
    switch = address_of(start("switch", "--listen", "127.0.0.1:0", *quirk(fault)))
    finished = ask("conform", "--switch", switch, "--frames", 1000)
    failed = named(read_table(finished.stdout), "FAILED")
    assert (finished.returncode, failed[0], failed[-1]) == (1, check, "mix")


def test_packed_rows_may_be_framed_otherwise():
    table = read_table(output(ask("conform", *quirk("other-framing"))))
    plain = read_table(output(ask("conform")))
    assert named(table, "ok") == list(plain)
    assert table["fresh lease"].frames > plain["fresh lease"].frames


def test_missing_operators_are_skipped():
    table = read_table(output(ask("conform", *quirk("sums-only"))))
    assert named(table, "skipped") == ["min", "max"]
    assert "cannot compute this operator" in table["min"].note


def test_silence_ends_the_run():
    finished = ask("conform", *quirk("falls-silent"), "--timeout", 1)
    *_, (name, last) = read_table(finished.stdout).items()
    assert (finished.returncode, name, last[1:]) == (1, "claiming", ("FAILED", "no answer"))
    assert b"let no probe through for 1 s" in finished.stderr


def test_a_refused_lease_ends_the_run():
    finished = ask("conform", *quirk("one-lease"))
    assert finished.returncode == 1
    assert named(read_table(finished.stdout), "FAILED") == ["two leases"]
    assert b"refused a lease: no lease is free" in finished.stderr


def test_no_switch(start):
    assert_refused(ask("conform", "--backend", "none"), '"none" has no switch')
    switch = address_of(start("switch", "--listen", "127.0.0.1:0", "--backend", "none"))
    assert_refused(ask("conform", "--switch", switch), switch, "its backend has no cells")
    nowhere = free_address()
    assert_refused(ask("conform", "--switch", nowhere, "--timeout", 0.3), nowhere, "no lease")
