"""Enough of the documented protocol to play a peer without a secret, apart from the library."""

import socket
import struct
from dataclasses import dataclass

from harness import PATIENCE

PING, PONG, END, JOIN, WELCOME, PAUSE, FINISH, FINISHED, VERDICT = range(1, 10)
LEASE, TERMS, GRANT, GRANTED = range(10, 14)
INSPECT, SUMMARY, CHANNEL, ROUND_END = 26, 27, 34, 38
ROWS, PROBE, ROWS_ACK, PROBE_ACK, ATTACH, SWAP, READ, CLEAR = 1, 4, 5, 7, 8, 10, 11, 12
STAMPED, UNCHECKED = 1, 2

GREETING_SIZE = 37
HEADER = struct.Struct(">HBBBBHQIII")
FIRST_SEQ = 0xFFFFFC00
SUM = 1


def split_address(address: str) -> tuple[str, int]:
    host, port = address.rsplit(":", 1)
    return host, int(port)


def connect(address: str) -> socket.socket:
    return socket.create_connection(split_address(address), timeout=PATIENCE)


def datagram_socket(to: str) -> socket.socket:
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.settimeout(PATIENCE)
    made.connect(split_address(to))
    return made


def read_exactly(stream: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        piece = stream.recv(size - len(data))
        assert piece, "the connection closed"
        data += piece
    return data


def read_to_end(stream: socket.socket) -> bytes:
    data = b""
    try:
        while piece := stream.recv(65536):
            data += piece
    except ConnectionResetError:
        pass
    return data


def greeting(version: int = 2) -> bytes:
    return b"ASK" + bytes([version]) + bytes(GREETING_SIZE - 4)


def text(value: str) -> bytes:
    return struct.pack(">H", len(value)) + value.encode()


def message(kind: int, fields: bytes = b"", session: int = 1) -> bytes:
    return struct.pack(">IBI", 5 + len(fields), kind, session) + fields


def join_fields(task: str) -> bytes:
    stream = struct.pack(">QIQ", 1, 1, 0)
    terms = struct.pack(">IIB?BB3xI??", 0, 1, 1, False, 0, 0, 0xFFFFFFFF, False, False)
    member = text("") + struct.pack(">Q?IQ", 1, False, 0, 0)
    return stream + text(task) + text("") + terms + text("") + member


def lease_fields(cells: int, timeout: int = 60) -> bytes:
    """32 single arrays of 64-bit sums, for so many seconds of silence."""
    return text("t") + struct.pack(">6BIQ12x", SUM, 32, 0, 0, 64, 0, cells, timeout * 10**9)


@dataclass
class Token:
    generation: int
    index: int = 0


def finish_of_empty_round(channel: Token) -> bytes:
    """Round 0 has the digest 0 and is the sender's last, and the sender waits for its commit."""
    end = struct.pack(">QIQ??", channel.generation, 0, 0, False, True)
    finish = bytes(26) + struct.pack(">III?", 0, 1, 0, False) + text("")
    return message(ROUND_END, end) + message(FINISH, finish)


class Control:
    """One end of a control connection, past the greetings."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        stream.settimeout(PATIENCE)
        stream.sendall(greeting())
        assert read_exactly(stream, GREETING_SIZE) == greeting()

    def receive(self, expected: int, aside: tuple[int, ...] = (PING,)) -> bytes:
        """The fields of the next message that is not of a kind to leave aside."""
        while True:
            body = read_exactly(self.stream, *struct.unpack(">I", read_exactly(self.stream, 4)))
            if body[0] not in aside:
                assert body[0] == expected, body
                return body[5:]

    def ask(self, request: bytes, expected: int) -> bytes:
        self.stream.sendall(request)
        return self.receive(expected)

    def lease(self, cells: int, session: int = 1, timeout: int = 60) -> tuple[Token, int]:
        """The lease and its cells, which are 0 if it was refused."""
        terms = self.ask(message(LEASE, lease_fields(cells, timeout), session), TERMS)
        generation, index, granted = struct.unpack_from(">QII", terms)
        return Token(generation, index), granted

    def leases_granted(self) -> int:
        """Since the switch started, by its answer to an INSPECT."""
        summary = self.receive(SUMMARY, aside=(PING, TERMS))
        return int(struct.unpack_from(">5IQ", summary, 2 + int.from_bytes(summary[:2], "big"))[-1])

    def channel(self, session: int = 1) -> Token:
        granted = self.ask(message(GRANT, bytes(25), session), GRANTED)
        return Token(*struct.unpack_from(">QI", granted, 9))


def checksum(data: bytes) -> int:
    total = total_of_totals = 0
    for (word,) in struct.iter_unpack("<I", data):
        total += word
        total_of_totals += total
    mixed = (total * 0x9E3779B97F4A7C15 + total_of_totals) % 2**64
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 % 2**64 >> 32


def frame(kind: int, token: Token, body: bytes, epoch: int = 0, flags: int = 0) -> bytes:
    size = HEADER.size + 4 + len(body)
    header = HEADER.pack(0xA5C1, 2, kind, flags, 1, size, token.generation, token.index, epoch, 0)
    return header + struct.pack(">I", 0 if flags & UNCHECKED else checksum(header + body)) + body


@dataclass
class Frame:
    kind: int
    generation: int
    epoch: int
    body: bytes


def parse_frame(data: bytes) -> Frame:
    _, _, kind, _, _, size, generation, _, epoch, _ = HEADER.unpack_from(data)
    return Frame(kind, generation, epoch, data[HEADER.size + 4 : size])


def row(seq: int, key: bytes, value: int) -> bytes:
    """One tuple, in slot 0 and epoch 0."""
    return struct.pack(">III4si", seq % 2**32, 0, 1, key, value)


def cell_range(first: int, end: int) -> bytes:
    return struct.pack(">III", first, end, 1472)
