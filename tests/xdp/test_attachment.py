"""What `ask switch` does to interfaces, and what it says when it cannot."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import PATIENCE, ask, draw_records, output
from places import link
from rack_command import require
from rack_jobs import run_records

NOBODY = 65534


def state(rack):
    """All that ip and ethtool tell of the box's ports."""
    names = rack.middle.interfaces
    links = [link(rack.box, name) for name in names]
    for described in links:
        del described["linkinfo"]["info_slave_data"]  # The bridge's timers.
    return links, [rack.box.run("ethtool", "-k", name) for name in names]


def refusal(parties, *interfaces):
    options = [word for name in interfaces for word in ("--interface", name)]
    box = parties.rack.box
    listen = ["--listen", f"{box.address}:0"]
    party = parties.start("switch", box, "switch", "--backend", "xdp", *listen, *options)
    assert (party.process.wait(PATIENCE), party.output()) == (1, b"")
    [line] = party.log().splitlines()
    return line


@pytest.mark.parametrize("mode", ["xdpdrv", "xdpgeneric"])
def test_someone_elses_program_stays(rack, parties, mode):
    rack.box.ip(f"link set port2 {mode} object {os.environ['XDP_FIXTURES']} section xdp")
    before = state(rack)
    message = refusal(parties, "port1", "port2", "port3")
    assert "port2" in message
    assert "XDP program" in message
    assert state(rack) == before


def test_a_second_switch_leaves_the_first_working(rack, parties, switch):
    before = state(rack)
    assert "port3" in refusal(parties, "port3")
    assert state(rack) == before
    run_records(parties, switch, draw_records(seed=1, count=4_000, key_count=100))


def test_an_unknown_or_unfit_interface(rack, parties):
    before = state(rack)
    assert 'no interface "absent0"' in refusal(parties, "port1", "absent0")
    assert "lo is not Ethernet" in refusal(parties, "port1", "lo")
    assert state(rack) == before


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "terminate"])
def test_the_interfaces_end_as_they_began(rack, parties, ending):
    before = state(rack)
    party, address = parties.start_switch("xdp")
    assert all("xdp" in described for described in state(rack)[0])
    run_records(parties, address, draw_records(seed=1, count=4_000, key_count=100))
    party.process.send_signal(ending)
    assert party.process.wait(PATIENCE) == (0 if ending == signal.SIGTERM else -ending)
    # The kernel closes a dead process's files a moment later if io_uring held any.
    deadline = time.monotonic() + 10
    while state(rack) != before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert state(rack) == before


def xdp_line(printed):
    [line] = [line for line in printed.decode().splitlines() if line.startswith("backend xdp ")]
    return line.removeprefix("backend xdp").strip()


def test_info_says_that_it_works():
    require("xdp")
    assert xdp_line(output(ask("info"))).startswith("works")


def test_info_tells_an_unprivileged_user_what_is_missing():
    if os.geteuid() != 0:
        line = xdp_line(output(ask("info")))
    else:
        # The build may be where only root can read.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            command = Path(os.environ["ASK_COMMAND"])
            for file in [command, *command.parent.parent.glob("lib/libask.so*")]:
                shutil.copy(file, folder)
            printed = subprocess.check_output(
                [Path(folder, command.name), "info"],
                env={"LD_LIBRARY_PATH": folder},
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                cwd=folder,
            )
        line = xdp_line(printed)
    assert line.startswith("does not work")
    assert "CAP_BPF" in line
    assert "CAP_NET_ADMIN" in line
