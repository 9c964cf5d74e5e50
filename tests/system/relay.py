"""Passes TCP and UDP on to one address on loopback, and keeps what it sees."""

import selectors
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from wire import connect, datagram_socket


class Relay(ExitStack):
    def __init__(self, target: str) -> None:
        super().__init__()
        self.target = target
        self.from_clients = bytearray()
        self.from_target = bytearray()
        self.datagrams: list[bytes] = []
        self.connections = 0
        self.flip_at: int | None = None  # An offset into from_clients.
        self.reset_after: int | None = None  # Bytes that each client gets through.
        self.after_datagram: Callable[[bytes], None] = lambda _: None
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._sockets = self.enter_context(ExitStack())
        self._passed: dict[socket.socket, int] = {}
        self._upstreams: dict[tuple[str, int], socket.socket] = {}
        # An address of its own, where no other socket has taken the same port for UDP.
        self._listener = socket.create_server(("127.0.77.2", 0))
        self._port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._port.bind(self._listener.getsockname())
        self.address = "{}:{}".format(*self._listener.getsockname())
        self._watch(self._listener, self._accept)
        self._watch(self._port, self._pass_datagram_on)
        self._closing = threading.Event()
        thread = threading.Thread(target=self._serve)
        thread.start()
        self.callback(thread.join)
        self.callback(self._closing.set)

    def _watch(self, source: socket.socket, on_ready: Callable[[], None]) -> None:
        self._selector.register(self._sockets.enter_context(source), selectors.EVENT_READ, on_ready)

    def _serve(self) -> None:
        while not self._closing.is_set():
            for key, _ in self._selector.select(0.05):
                with suppress(ConnectionError):
                    key.data()

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        self.connections += 1
        try:
            server = connect(self.target)
        except ConnectionError:
            client.close()
            return
        self._passed[client] = 0
        self._watch(client, partial(self._pass_bytes, client, server, self.from_clients))
        self._watch(server, partial(self._pass_bytes, server, client, self.from_target))

    def _reset(self, *ends: socket.socket) -> None:
        for end in ends:
            with suppress(KeyError):
                self._selector.unregister(end)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.close()

    def _pass_bytes(self, source: socket.socket, sink: socket.socket, seen: bytearray) -> None:
        if source.fileno() < 0:
            return
        start = len(seen)
        with suppress(OSError):
            seen += source.recv(65536)
        if seen is self.from_clients and self.flip_at in range(start, len(seen)):
            seen[self.flip_at] ^= 1
        if seen is self.from_clients and self.reset_after is not None:
            room = self.reset_after - self._passed[source]
            self._passed[source] += len(seen) - start
            if len(seen) - start > room:
                with suppress(OSError):
                    sink.sendall(seen[start : start + room])
                self._reset(source, sink)
                return
        with suppress(OSError):
            if len(seen) > start:
                sink.sendall(seen[start:])
            else:
                self._selector.unregister(source)
                sink.shutdown(socket.SHUT_WR)

    def _pass_datagram_on(self) -> None:
        data, client = self._port.recvfrom(65536)
        self.datagrams.append(data)
        if client not in self._upstreams:
            upstream = self._upstreams[client] = datagram_socket(self.target)
            self._watch(upstream, lambda: self._port.sendto(upstream.recv(65536), client))
        self._upstreams[client].send(data)
        self.after_datagram(data)
