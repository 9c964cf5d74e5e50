"""Stands before a port on loopback: passes TCP on, and loses a share of UDP in both directions."""

import random
import select
import socket
import threading
from contextlib import suppress

HOST = "127.0.0.1"


class LossyRelay:
    def __init__(self, port, loss):
        self._target, self._loss, self._random = (HOST, port), loss, random.Random(1)
        self._listener = socket.create_server((HOST, 0))
        self.port, self.lost = self._listener.getsockname()[1], 0
        self._front = socket.socket(type=socket.SOCK_DGRAM)
        self._front.bind((HOST, self.port))
        self._streams, self._backs = {}, {}
        self._is_over = False
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over = True
        self._thread.join()
        for each in self._sockets():
            each.close()

    def _sockets(self):
        return [self._listener, self._front, *self._streams, *self._backs.values()]

    def _run(self):
        while not self._is_over:
            for ready in select.select(self._sockets(), [], [], 0.05)[0]:
                if ready is self._listener:
                    self._accept()
                elif ready.type == socket.SOCK_DGRAM:
                    self._pass_datagram(ready)
                elif ready in self._streams:
                    self._pass_stream(ready)

    def _accept(self):
        near, far = self._listener.accept()[0], socket.create_connection(self._target)
        self._streams |= {near: far, far: near}
        for each in (near, far):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _pass_stream(self, source):
        with suppress(ConnectionError):
            if data := source.recv(65536):
                self._streams[source].sendall(data)
                return
        self._streams.pop(self._streams[source]).close()
        self._streams.pop(source).close()

    def _pass_datagram(self, source):
        data, sender = source.recvfrom(65536)
        if self._random.random() < self._loss:
            self.lost += 1
        elif source is self._front:
            if sender not in self._backs:
                self._backs[sender] = socket.socket(type=socket.SOCK_DGRAM)
                self._backs[sender].bind((HOST, 0))
            self._backs[sender].sendto(data, self._target)
        else:
            client = next(each for each, back in self._backs.items() if back is source)
            self._front.sendto(data, client)
