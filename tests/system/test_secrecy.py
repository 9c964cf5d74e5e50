"""What the secret and the tokens protect."""

import select
import socket
import struct
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import wire
from askrack.namespaces import Host
from harness import Start, address_of, as_tsv, ask, assert_refused, finish, output, totals
from jobs import EXPECTED, RECORDS, Rack, await_log, read_stats, without_log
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


@contextmanager
def capturing(host: Host) -> Iterator[Counter[bytes]]:
    """Afterwards, counts each run of 4 bytes in all that has crossed the host's loopback."""
    eth_p_all, so_rcvbufforce, sol_packet, packet_statistics = 3, 33, 263, 6
    words: Counter[bytes] = Counter()
    with host.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as tap:
        tap.setsockopt(socket.SOL_SOCKET, so_rcvbufforce, 64 << 20)
        tap.bind(("lo", eth_p_all))
        yield words
        assert tap.getsockopt(sol_packet, packet_statistics, 8)[4:] == bytes(4), "it lost packets"
        with suppress(BlockingIOError):
            while True:
                packet, (_, _, kind, _, _) = tap.recvfrom(1 << 17, socket.MSG_DONTWAIT)
                if kind != socket.PACKET_OUTGOING:
                    words.update(packet[at : at + 4] for at in range(len(packet) - 3))


def share_seen(words: Counter[bytes], numbers: list[int]) -> float:
    """In either byte order. Ciphertext has a few in ten thousand by chance."""
    seen = [n for n in numbers if words[struct.pack("<I", n)] or words[struct.pack(">I", n)]]
    return len(seen) / len(numbers)


def as_in_a_row(key: int) -> int:
    mixed = (key + 0x632BE59BD9B4E019) * 0x9E3779B1 % 2**32
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6B % 2**32
    return mixed ^ mixed >> 16


def as_in_a_record(value: int) -> int:
    return 2 * (value - 1)


def start_on_loopback(rack: Rack, backend: str, has_secret: bool) -> list[str]:
    """Returns the options that name the switch."""
    rack.env["ASK_BACKEND"] = backend
    if not has_secret:
        del rack.env["ASK_KEY_FILE"]
    if backend == "none":
        return []
    return ["--switch", address_of(rack.start(rack.switch, "switch", *ANY_PORT))]


@pytest.mark.parametrize("has_secret", [True, False])
@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_a_capture_of_a_task_holds_no_key_or_value(
    rack: Rack, backend: str, has_secret: bool
) -> None:
    """The run without a secret shows that the capture would hold them."""
    short_keys = [b"%04d" % n for n in range(2000)]
    long_keys = [b"%04X of the payroll's many names" % (0xA000 + n) for n in range(500)]
    values = [0x01234567 + 7919 * n for n in range(len(short_keys) + len(long_keys))]
    records = list(zip(short_keys + long_keys, values, strict=True))
    host, switch = rack.switch, start_on_loopback(rack, backend, has_secret)
    with capturing(host) as words:
        recv = ["recv", *ANY_PORT, "--task", "t", "--cells", 16, "--stats", "stats", *switch]
        receiver = rack.start(host, *recv)
        sender = rack.start(host, "send", "--to", address_of(receiver), "--task", "t")
        output(finish(sender, as_tsv(records)))
        assert totals(finish(receiver)) == dict(records)
    stats = read_stats("stats")
    assert (stats["backend"], stats["cells_drained"] > 0) == (backend, backend != "none")
    short, long = (
        [int.from_bytes(key[:4], "little") for key in keys] for keys in (short_keys, long_keys)
    )
    shares = [
        max(share_seen(words, short), share_seen(words, [as_in_a_row(key) for key in short])),
        share_seen(words, long),
        share_seen(words, values) + share_seen(words, [as_in_a_record(v) for v in values]),
    ]
    assert max(shares) < 0.02 if has_secret else min(shares) > 0.9, shares


@pytest.mark.parametrize("has_secret", [True, False])
@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_a_capture_of_a_group_holds_no_element(rack: Rack, backend: str, has_secret: bool) -> None:
    inputs = [[0x01234567 * (rank + 1) + 7919 * n for n in range(20_000)] for rank in (0, 1)]
    sums = [left + right for left, right in zip(*inputs, strict=True)]
    rack.env["ASK_NO_SHARED_MEMORY"] = "1"
    place = start_on_loopback(rack, backend, has_secret) or ["--root", "127.0.0.1:7000"]
    with capturing(rack.switch) as words:
        ranks = []
        for rank, elements in enumerate(inputs):
            Path(f"in{rank}").write_bytes(array("i", elements))
            group = ["--group", "g", "--rank", rank, "--ranks", 2, *place, "--type", "i32"]
            ranks.append(rack.start(rack.switch, "allreduce", *group, f"in{rank}", "-"))
        assert [output(finish(rank)) for rank in ranks] == [array("i", sums).tobytes()] * 2
    # Two hosts swap their arrays, so no sum travels.
    travelling = inputs if backend == "none" else (*inputs, sums)
    shares = [share_seen(words, numbers) for numbers in travelling]
    assert max(shares) < 0.02 if has_secret else min(shares) > 0.9, shares


def test_frames_that_are_replayed_changed_or_made_clear_draw_no_answer(
    start: Start, keyed: dict[str, str]
) -> None:
    """Each would have the switch answer the stranger, and a clear row would also add a key."""
    env = keyed | {"ASK_BACKEND": "softswitch"}
    switch = address_of(start("switch", *ANY_PORT, env=env))
    records = [(b"%d" % n, n) for n in range(1000)]
    with Relay(switch) as relay, wire.datagram_socket(switch) as stranger:

        def meddle(data: bytes) -> None:
            seen = parse_frame(data)
            token = Token(seen.generation, *struct.unpack_from(">I", data, 16))
            stranger.send(data)
            stranger.send(data[:28] + b"\1" + data[29:])  # A counter that is yet to come.
            stranger.send(data[:32] + bytes([data[32] ^ 1]) + data[33:])
            stranger.send(frame(seen.kind, token, row(FIRST_SEQ, b"key!", 1), seen.epoch))

        relay.after_datagram = meddle
        recv = ["recv", *ANY_PORT, "--task", "t", "--switch", relay.address, "--cells", 16]
        receiver = start(*recv, env=env)
        send = ["send", "--to", address_of(receiver), "--task", "t"]
        assert output(ask(*send, data=as_tsv(records), env=env)) == b""
        assert totals(finish(receiver)) == dict(records)
        assert {wire.ATTACH, wire.ROWS, wire.READ} <= {parse_frame(d).kind for d in relay.datagrams}
        assert not select.select([stranger], [], [], 0)[0]


@pytest.mark.parametrize("offset", [10, 40], ids=["public key", "proof"])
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
    await_log(rack.start(host, "send", "--to", address_of(receiver), "--task", "t"), "rows for")
    sockets = host.listening()
    assert len(sockets) >= 4, "two that listen, and the UDP sockets of the receiver and the sender"
    assert all(address.startswith("127.0.0.1:") for address in sockets), sockets


def forgeries(kind: int, token: Token, other: Token, body: bytes, epoch: int = 0) -> list[bytes]:
    """Frames that would do their work, but for the token or the checksum."""
    near = [Token(token.generation ^ 1 << bit, token.index) for bit in (0, 31, 32, 63)]
    wrong = [*near, Token(0, token.index), Token(other.generation, token.index)]
    all_flags = range((wire.STAMPED | wire.UNCHECKED) + 1)
    forged = [frame(kind, t, body, epoch, flags) for t in wrong for flags in all_flags]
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
    """A row that got in would spoil its round, and the receiver would warn of that."""
    receiver = start("recv", *ANY_PORT, "--task", "t", "--backend", "softswitch")
    address = address_of(receiver)
    with (
        wire.connect(address) as stream,
        wire.datagram_socket(address) as sender,
        wire.datagram_socket(address) as stranger,
    ):
        control = Control(stream)
        control.ask(message(wire.JOIN, wire.join_fields("t")), wire.WELCOME)
        token = Token(*struct.unpack_from(">QI", control.receive(wire.CHANNEL)))
        probe = struct.pack(">I", 36)
        for kind, body in [(wire.PROBE, probe), (wire.ROWS, row(FIRST_SEQ, b"key!", 1000))]:
            for forged in forgeries(kind, token, Token(1), body):
                stranger.send(forged)
            sender.send(frame(wire.PROBE, token, probe))
            assert parse_frame(sender.recv(65536)).kind == wire.PROBE_ACK
        stream.sendall(wire.finish_of_empty_round(token))
        assert totals(finish(receiver)) == {}
        assert not select.select([stranger], [], [], 0)[0]
