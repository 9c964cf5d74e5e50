"""What goes from rank to rank, where a switch has nothing to combine, is handed to Gloo."""

import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from ._meeting import Opened
from ._seals import Bytes, Seals
from ._tensors import Staged

_Gloo: Any = distributed.ProcessGroupGloo  # Its stubs lack the collectives.


class _Delivery(distributed.Work):
    """Gloo's work on a copy, which reaches the tensors when someone first sees that work's end."""

    def __init__(self, work: Any, result: list[Tensor], deliver: Callable[[], object]) -> None:
        super().__init__()
        self._work, self._result, self._deliveries = work, result, [deliver]
        self._lock = threading.Lock()

    def _delivered(self) -> list[Tensor]:
        with self._lock:
            while self._deliveries:
                self._deliveries.pop()()
        return self._result

    def wait(self, timeout: timedelta | None = None) -> bool:
        if has_ended := bool(self._work.wait(timeout or timedelta())):
            self._delivered()
        return has_ended

    def is_completed(self) -> bool:
        if has_ended := bool(self._work.is_completed()):
            self._delivered()
        return has_ended

    def get_future(self) -> Any:
        def deliver(ended: Any) -> list[Tensor]:
            ended.value()  # Raises Gloo's error.
            return self._delivered()

        return self._work.get_future().then(deliver)

    def result(self) -> list[Tensor]:
        return self._delivered()

    def _source_rank(self) -> int:
        return int(self._work._source_rank())

    source_rank = _source_rank


def _into(target: Staged, tensor: Tensor, work: distributed.Work) -> distributed.Work:
    return work if target.is_in_place else _Delivery(work, [tensor], target.write_back)


def _bytes(staged: Staged) -> Bytes:
    return staged.array.view(np.uint8)


def _shares(staged: Staged, rows: list[int], ranks: int) -> list[Bytes]:
    """The tensor's bytes, cut as all_to_all_single cuts its first dimension."""
    length = len(staged.host)
    rows = rows or [length // ranks] * ranks
    if len(rows) != ranks or sum(rows) != length or min(rows) < 0:
        raise ValueError(f"{length} rows cannot be split as {rows} among {ranks} ranks")
    return np.split(
        _bytes(staged), np.cumsum(rows[:-1], dtype=int) * (staged.array.nbytes // max(length, 1))
    )


def _fill(target: Bytes, data: Bytes) -> None:
    target[: data.size] = data


_ALL_TO_ALL = -1  # In the place of a tag.


class Gloo:
    """Gloo takes only contiguous tensors in host memory, so the others are staged."""

    def __init__(self, opened: Opened, timeout: timedelta) -> None:
        options = _Gloo._Options()
        options._timeout = timeout

        def listen() -> None:
            # Its own choice is the host's name, which often stands for a loopback address.
            options._devices = [
                _Gloo.create_device(hostname=opened.address)
                if opened.address
                else _Gloo.create_default_device()
            ]

        group = opened.group
        opened.meeting.all_do(listen)
        self.backend = _Gloo(opened.meeting.fresh_store(), group.rank, group.ranks, options)
        group.barrier()  # A rank that left now could break a connection that is still being made.
        self._ranks = group.ranks
        self._seals = Seals(group) if opened.expects_secrecy else None

    def send(self, tensor: Tensor, receiver: int, tag: int) -> distributed.Work:
        staged = Staged(tensor)
        message = staged.host
        if self._seals:
            message = torch.from_numpy(self._seals.seal(_bytes(staged), receiver, tag))
        work: distributed.Work = self.backend.send([message], receiver, tag)
        return work

    def _receive(self, message: Tensor, sender: int | None, tag: int) -> Any:
        if sender is None:
            return self.backend.recv_anysource([message], tag)
        return self.backend.recv([message], sender, tag)

    def recv(self, tensor: Tensor, sender: int | None, tag: int) -> distributed.Work:
        target = Staged(tensor)  # A shorter message leaves the rest as is.
        if not (seals := self._seals):
            return _into(target, tensor, self._receive(target.host, sender, tag))
        message = np.empty(target.array.nbytes + seals.overhead, np.uint8)
        work = self._receive(torch.from_numpy(message), sender, tag)

        def deliver() -> None:
            _fill(_bytes(target), seals.open(message, work._source_rank(), tag))
            target.write_back()

        return _Delivery(work, [tensor], deliver)

    def _exchange(
        self,
        outputs: Sequence[Tensor],
        targets: list[Staged],
        places: list[Bytes],
        shares: list[Bytes],
    ) -> distributed.Work:
        """As one run of bytes, since Gloo takes lists only in some versions, and of one shape."""
        if seals := self._seals:
            shares = [seals.seal(share, rank, _ALL_TO_ALL) for rank, share in enumerate(shares)]
        got = [place.size + (seals.overhead if seals else 0) for place in places]
        received = np.empty(sum(got), np.uint8)

        def deliver() -> None:
            for rank, message in enumerate(np.split(received, np.cumsum(got)[:-1])):
                _fill(places[rank], seals.open(message, rank, _ALL_TO_ALL) if seals else message)
            for target in targets:
                target.write_back()

        arrays = map(torch.from_numpy, (received, np.concatenate(shares)))
        work = self.backend.alltoall_base(*arrays, got, [share.size for share in shares])
        return _Delivery(work, list(outputs), deliver)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, got: list[int], given: list[int]
    ) -> distributed.Work:
        target, source = Staged(output, read=False), Staged(tensor)
        if self._seals:
            places, shares = _shares(target, got, self._ranks), _shares(source, given, self._ranks)
            return self._exchange([output], [target], places, shares)
        work = self.backend.alltoall_base(target.host, source.host, got, given)
        return _into(target, output, work)

    def all_to_all(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> distributed.Work:
        if not len(outputs) == len(inputs) == self._ranks:
            raise ValueError(
                f"the lists have {len(outputs)} and {len(inputs)} tensors for {self._ranks} ranks"
            )
        if len({tensor.dtype for tensor in (*outputs, *inputs)}) > 1:
            raise TypeError(f"the lists have tensors that are not {outputs[0].dtype}")
        targets = [Staged(tensor, read=False) for tensor in outputs]
        shares = [_bytes(Staged(tensor)) for tensor in inputs]
        return self._exchange(outputs, targets, list(map(_bytes, targets)), shares)
