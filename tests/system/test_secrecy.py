"""What the secret and the tokens protect."""

import select
import struct
from pathlib import Path

import pytest
import wire
from harness import Start, address_of, as_tsv, ask, assert_refused, finish, output, totals
from jobs import EXPECTED, RECORDS, Rack, await_log, without_log
from relay import Relay
from wire import FIRST_SEQ, Control, Token, cell_range, frame, message, parse_frame, row

TASK = "quarterly-payroll"
ANY_PORT = ["--listen", "127.0.0.1:0"]


@pytest.fixture
def keyed() -> dict[str, str]:
    output(ask("keygen", "key"))
    return {"ASK_KEY_FILE": str(Path("key").absolute())}


@pytest.mark.parametrize("has_secret", [True, False])
def test_a_secret_hides_names_and_tokens(
    start: Start, keyed: dict[str, str], has_secret: bool
) -> None:
    """The run without a secret shows that the relays would have seen them."""
    env = (keyed if has_secret else {}) | {"ASK_BACKEND": "softswitch"}
    with Relay(address_of(start("switch", *ANY_PORT, env=env))) as to_switch:
        receiver = start("recv", *ANY_PORT, "--task", TASK, "--switch", to_switch.address, env=env)
        with Relay(address_of(receiver)) as to_receiver:
            send = ["send", "--to", to_receiver.address, "--task", TASK]
            assert output(ask(*send, data=as_tsv(RECORDS), env=env)) == b""
            assert totals(finish(receiver)) == EXPECTED

    tokens = {struct.pack(">Q", parse_frame(data).generation) for data in to_switch.datagrams}
    assert len(tokens) == 2, "one for the lease, and one for the channel"
    for relay, expected_tokens in [(to_switch, 2), (to_receiver, 1)]:
        control = relay.from_clients + relay.from_target
        assert (TASK.encode() in control) == (not has_secret)
        assert sum(token in control for token in tokens) == (0 if has_secret else expected_tokens)


@pytest.mark.parametrize("offset", [10, 40, 70], ids=["public key", "stream header", "proof"])
def test_tampered_handshake_lets_nothing_in(
    start: Start, keyed: dict[str, str], offset: int
) -> None:
    receiver = start("recv", *ANY_PORT, "--task", TASK, env=keyed)
    with Relay(address_of(receiver)) as relay:
        relay.flip_at = offset
        sent = ask("send", "--to", relay.address, "--task", TASK, data=b"a\t1\n", env=keyed)
    if offset < wire.GREETING_SIZE:
        assert_refused(sent, "authentication failed")
    else:  # Only the receiver can tell. It hangs up, and the sender dials again.
        assert (output(sent), relay.connections) == (b"", 2)
        assert totals(finish(receiver)) == {b"a": 1}


def test_tampered_message_ends_the_connection(start: Start, keyed: dict[str, str]) -> None:
    receiver = start("recv", *ANY_PORT, "--task", TASK, env=keyed)
    with Relay(address_of(receiver)) as relay:
        sender = start(
            "send", "--to", relay.address, "--task", TASK, env=keyed | {"ASK_LOG": "info"}
        )
        await_log(sender, "joined task")
        relay.flip_at = len(relay.from_clients) + 10
        assert_refused(without_log(finish(sender, b"a\t1\n")), "lost the receiver")
        assert_refused(finish(receiver), "sender 0", "changed on its way")


@pytest.mark.parametrize("command", [["switch"], ["recv", "--task", "t"]], ids=["switch", "recv"])
def test_nothing_listens_beyond_loopback_unless_allowed(rack: Rack, command: list[str]) -> None:
    host, key_file = rack.switch, rack.env.pop("ASK_KEY_FILE")
    for beyond in [host.address, "0.0.0.0", "[::]", ""]:
        ended = finish(rack.start(host, *command, "--listen", f"{beyond}:0"))
        assert_refused(ended, "ASK_KEY_FILE", "--insecure")
    expected = {address_of(rack.start(host, *command, *ANY_PORT))}
    for leave in [["--insecure"], ["--key-file", key_file]]:
        assert host.listening() == expected
        expected.add(
            address_of(rack.start(host, *command, "--listen", f"{host.address}:0", *leave))
        )
    assert host.listening() == expected


def test_a_task_on_loopback_has_no_socket_beyond_it(rack: Rack) -> None:
    host, rack.env = rack.switch, {"ASK_LOG": "info", "ASK_BACKEND": "softswitch"}
    switch = address_of(rack.start(host, "switch", *ANY_PORT))
    receiver = rack.start(host, "recv", *ANY_PORT, "--task", "t", "--switch", switch)
    await_log(rack.start(host, "send", "--to", address_of(receiver), "--task", "t"), "joined task")
    sockets = host.listening()
    assert len(sockets) >= 4, "two that listen, and the UDP sockets of the receiver and the sender"
    assert all(address.startswith("127.0.0.1:") for address in sockets), sockets


def forgeries(kind: int, token: Token, other: Token, body: bytes, epoch: int = 0) -> list[bytes]:
    """Frames that would do their work, but for the token or the checksum."""
    near = [Token(token.generation ^ 1 << bit, token.index) for bit in (0, 31, 32, 63)]
    wrong = [*near, Token(0, token.index), Token(other.generation, token.index)]
    forged = [frame(kind, t, body, epoch, flags) for t in wrong for flags in (0, wire.UNCHECKED)]
    true = frame(kind, token, body, epoch)
    flipped = [true[:at] + bytes([true[at] ^ 1]) + true[at + 1 :] for at in range(len(true))]
    return [*forged, *flipped, true[:-4], true[:20], b""]


def test_the_switch_ignores_frames_without_the_token(start: Start) -> None:
    address = address_of(start("switch", *ANY_PORT))
    with (
        wire.connect(address) as stream,
        wire.datagram_socket(address) as tenant,
        wire.datagram_socket(address) as stranger,
    ):
        control = Control(stream)
        ended, _ = control.lease(64)
        ended_channel = control.channel()
        stream.sendall(message(wire.END, bytes(7)))
        lease, cells = control.lease(64, session=2)
        channel = control.channel(session=2)
        assert (lease.index, channel.index) == (ended.index, ended_channel.index)

        def exchange(kind: int, token: Token, body: bytes, epoch: int = 0) -> wire.Frame:
            tenant.send(frame(kind, token, body, epoch))
            return parse_frame(tenant.recv(65536))

        def forge(kind: int, token: Token, body: bytes, epoch: int = 0) -> None:
            for forged in forgeries(
                kind, token, ended if token is lease else ended_channel, body, epoch
            ):
                stranger.send(forged)
            # The switch answers in order, so it has now seen them all.
            assert exchange(wire.ATTACH, lease, bytes(12)).kind == wire.ATTACH

        everything = cell_range(0, cells)
        forge(wire.ATTACH, lease, bytes(12))
        # These would add to the cell, mark the true row as seen, and then make it stale.
        forge(wire.ROWS, channel, row(FIRST_SEQ, b"key!", 1000))
        forge(wire.ROWS, channel, row(FIRST_SEQ + 1000, b"key!", 1000))
        forge(wire.SWAP, lease, everything, epoch=1)
        ack = exchange(wire.ROWS, channel, row(FIRST_SEQ, b"key!", 7))
        assert (ack.kind, ack.epoch) == (wire.ROWS_ACK, 0)
        assert exchange(wire.SWAP, lease, everything, epoch=1).epoch == 1
        forge(wire.READ, lease, everything, epoch=1)
        forge(wire.CLEAR, lease, everything, epoch=1)
        read = exchange(wire.READ, lease, everything, epoch=1)
        assert read.body == everything[:8] + struct.pack(">II4si", 4, 1, b"key!", 7)
        assert not select.select([stranger], [], [], 0.2)[0]


def test_the_receiver_ignores_frames_without_the_token(start: Start) -> None:
    """With max, whose result no digest checks, a row that got in would be printed."""
    receiver = start("recv", *ANY_PORT, "--task", "t", "--op", "max", "--backend", "none")
    address = address_of(receiver)
    with (
        wire.connect(address) as stream,
        wire.datagram_socket(address) as sender,
        wire.datagram_socket(address) as stranger,
    ):
        control = Control(stream)
        welcome = control.ask(message(wire.JOIN, wire.join_fields("t")), wire.WELCOME)
        token = Token(*struct.unpack_from(">Q", welcome, 16))
        probe = struct.pack(">I", 36)
        for kind, body in [(wire.PROBE, probe), (wire.ROWS, row(FIRST_SEQ, b"key!", 1000))]:
            for forged in forgeries(kind, token, Token(1), body):
                stranger.send(forged)
            sender.send(frame(wire.PROBE, token, probe))
            assert parse_frame(sender.recv(65536)).kind == wire.PROBE_ACK
        control.ask(message(wire.FINISH, bytes(32) + wire.text("")), wire.FINISHED)
        assert totals(finish(receiver)) == {}
        assert not select.select([stranger], [], [], 0)[0]
