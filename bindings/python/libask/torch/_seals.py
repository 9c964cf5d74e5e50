"""Encrypts what Gloo carries for a group that has a key, of which Gloo knows nothing."""

import itertools
import secrets
import struct
import threading

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._group import Group
from .._native import Error, Status

Bytes = NDArray[np.uint8]
_HEADER = struct.Struct("<QQ")  # The message's number between two ranks, and its size.
_NONCE = struct.Struct("<HHQ")  # Its sender, its receiver and that number.
_KEY_SIZE, _PROOF_SIZE = 32, 16


class Seals:
    overhead = _HEADER.size + _PROOF_SIZE

    def __init__(self, group: Group) -> None:
        drawn = np.frombuffer(secrets.token_bytes(_KEY_SIZE), np.uint8)
        self._key, self._rank = group.broadcast(drawn).tobytes(), group.rank
        self._numbers = [itertools.count() for _ in range(group.ranks)]
        # By sender: all numbers below the first have come, and so have those in the set.
        self._first_unseen = [0] * group.ranks
        self._seen: list[set[int]] = [set() for _ in range(group.ranks)]
        self._lock = threading.Lock()

    def _arguments(self, sender: int, receiver: int, number: int, tag: int) -> tuple[object, ...]:
        context = str(tag).encode()
        return context, len(context), _NONCE.pack(sender, receiver, number), self._key

    def seal(self, data: Bytes, receiver: int, tag: int) -> Bytes:
        number, message = (
            next(self._numbers[receiver]),
            np.empty(data.size + self.overhead, np.uint8),
        )
        _HEADER.pack_into(message.data, 0, number, data.size)
        arguments = self._arguments(self._rank, receiver, number, tag)
        _native.seal(message[_HEADER.size :].ctypes.data, data.ctypes.data, data.size, *arguments)
        return message

    def _is_new(self, sender: int, number: int) -> bool:
        with self._lock:
            seen = self._seen[sender]
            if number < self._first_unseen[sender] or number in seen:
                return False
            seen.add(number)
            while self._first_unseen[sender] in seen:
                seen.remove(self._first_unseen[sender])
                self._first_unseen[sender] += 1
            return True

    def open(self, message: Bytes, sender: int, tag: int) -> Bytes:
        number, size = _HEADER.unpack_from(message.data)
        data = np.empty(min(size, message.size - self.overhead), np.uint8)
        sealed = message[_HEADER.size :].ctypes.data, data.size + _PROOF_SIZE
        arguments = self._arguments(sender, self._rank, number, tag)
        if _native.unseal(data.ctypes.data, *sealed, *arguments) or not self._is_new(
            sender, number
        ):
            raise Error(Status.CORRUPT, f"a message from rank {sender} was changed on its way")
        return data
