"""Stands between a controller and a device on loopback, and keeps what the controller sends."""

import select
import socket
import threading
from contextlib import suppress

from harness import PATIENCE

TYPE_AT = 3
FULL_ROW, PROBE, DESCRIBE, EXCHANGE_LEASE, BLANK = 2, 4, 0x80, 0x89, 0x8A


def connect(address):
    host, port = address.split(":")
    line = socket.socket(type=socket.SOCK_DGRAM)
    line.connect((host, int(port)))
    line.settimeout(PATIENCE)
    return line


class Tap:
    def __init__(self, device):
        self.frames = []
        self.withheld_types = set()
        self._front = socket.socket(type=socket.SOCK_DGRAM)
        self._front.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._front.getsockname()[1]}"
        self._back = connect(device)
        self._is_open = True
        self._thread = threading.Thread(target=self._relay)
        self._thread.start()

    def of_type(self, wanted):
        return [frame for frame in self.frames[:] if frame[TYPE_AT] == wanted]

    def close(self):
        self._is_open = False
        self._thread.join()
        self._front.close()
        self._back.close()

    def _relay(self):
        while self._is_open:
            ready = select.select([self._front, self._back], [], [], 0.05)[0]
            with suppress(ConnectionRefusedError):  # The device is down.
                if self._front in ready:
                    frame, controller = self._front.recvfrom(65536)
                    self.frames.append(frame)
                    if frame[TYPE_AT] not in self.withheld_types:
                        self._back.send(frame)
                if self._back in ready:
                    self._front.sendto(self._back.recv(65536), controller)
