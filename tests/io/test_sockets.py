"""What a kernel refuses or lacks costs no connection and no frame."""

import errno
import re
from pathlib import Path

import pytest
from askrack.namespaces import Network, why_unavailable
from harness import Start, address_of, as_tsv, ask, finish, output, totals
from jobs import EXPECTED, RECORDS, Rack, read_stats

SNMP = "/proc/net/snmp"
SHORTAGES = ["ENOBUFS", "ENOMEM"]
FAULTS = [(call, error) for call in ["SEND", "RECV", "ACCEPT"] for error in SHORTAGES]
FAULTS += [("ACCEPT", error) for error in ["EPROTO", "ENETDOWN", "EHOSTUNREACH", "EPERM"]]


@pytest.mark.parametrize(("call", "error"), FAULTS)
def test_a_passing_error_is_tried_again(
    start: Start, faulty: dict[str, str], call: str, error: str
) -> None:
    env = faulty | {f"FAULT_{call}": str(getattr(errno, error))}
    receiver = start("recv", "--listen", "127.0.0.1:0", "--task", "t", env=env)
    send = ["send", "--to", address_of(receiver), "--task", "t"]
    assert output(ask(*send, data=as_tsv(RECORDS), env=env)) == b""
    assert totals(finish(receiver)) == EXPECTED


@pytest.mark.parametrize("error", ["EINVAL", "EIO"])
def test_segmentation_goes_off_where_it_is_refused(
    start: Start, faulty: dict[str, str], error: str
) -> None:
    env = faulty | {"FAULT_SEGMENT": str(getattr(errno, error))}
    options = ["--task", "t", "--backend", "softswitch"]
    receiver = start("recv", "--listen", "127.0.0.1:0", *options, "--stats", "recv", env=env)
    send = ["send", "--to", address_of(receiver), *options, "--no-combine"]
    assert output(ask(*send, data=as_tsv(RECORDS), env=env)) == b""
    assert totals(finish(receiver)) == EXPECTED
    assert (read_stats("recv")["backend"], read_stats("recv")["switch_losses"]) == ("softswitch", 0)


@pytest.mark.parametrize("buffer", [16_384, 212_992])
def test_a_full_socket_is_no_loss(faulty: dict[str, str], buffer: int) -> None:
    """The host's own queue is the bottleneck, and is longer than the socket's buffer."""
    if reason := why_unavailable():
        pytest.skip(reason)
    with Network() as network:
        rack = Rack(network, Path.cwd())
        queue = "qdisc add dev eth0 root tbf rate 40mbit burst 70kb limit 50mb"
        rack.senders[0].run("tc", *queue.split())
        address = f"{rack.receiver.address}:7000"
        receiver = rack.start(rack.receiver, "recv", "--listen", address, "--task", "t")
        Path("in").write_bytes(b"".join(b"%016d\t1\n" % n for n in range(1000)) * 400)
        send = ["send", "--to", address, "--task", "t", "--no-combine", "--stats", "send", "in"]
        rack.env |= faulty | {"FAULT_BUFFERS": str(buffer)}
        sender = rack.start(rack.senders[0], *send)
        assert set(totals(finish(receiver)).values()) == {400}
        output(finish(sender))
        refused = re.findall(r"Udp: \d+(?: \d+){4} (\d+)", rack.senders[0].run("cat", SNMP))
    assert int(refused[0]) > 0 or buffer > 100_000, "the small socket was never full"
    # A busy machine causes a few.
    assert read_stats("send")["resends"] < read_stats("send")["rows_sent"] / 8
