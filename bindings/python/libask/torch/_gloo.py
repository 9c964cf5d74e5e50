"""What goes from rank to rank, where a switch has nothing to combine, is handed to Gloo."""

import threading
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from ._meeting import Opened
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
        self._ranks, self._must_warn = group.ranks, opened.expects_secrecy

    def _carrier(self) -> Any:
        if self._must_warn:
            self._must_warn = False
            warnings.warn(
                "send, recv and all_to_all go through Gloo, which does not use libask's key: "
                "their tensors cross the network unencrypted",
                stacklevel=1,
            )
        return self.backend

    def send(self, tensor: Tensor, receiver: int, tag: int) -> distributed.Work:
        work: distributed.Work = self._carrier().send([Staged(tensor).host], receiver, tag)
        return work

    def recv(self, tensor: Tensor, sender: int | None, tag: int) -> distributed.Work:
        target, gloo = Staged(tensor), self._carrier()  # A shorter message leaves the rest as is.
        if sender is None:
            return _into(target, tensor, gloo.recv_anysource([target.host], tag))
        return _into(target, tensor, gloo.recv([target.host], sender, tag))

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, got: list[int], given: list[int]
    ) -> distributed.Work:
        target = Staged(output, read=False)
        work = self._carrier().alltoall_base(target.host, Staged(tensor).host, got, given)
        return _into(target, output, work)

    def all_to_all(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> distributed.Work:
        """As one run of bytes, since Gloo takes lists only in some versions, and of one shape."""
        if not len(outputs) == len(inputs) == self._ranks:
            raise ValueError(
                f"the lists have {len(outputs)} and {len(inputs)} tensors for {self._ranks} ranks"
            )
        if len({tensor.dtype for tensor in (*outputs, *inputs)}) > 1:
            raise TypeError(f"the lists have tensors that are not {outputs[0].dtype}")
        targets = [Staged(tensor, read=False) for tensor in outputs]
        got, given = ([tensor.nbytes for tensor in side] for side in (outputs, inputs))
        sent = np.concatenate([Staged(tensor).array.view(np.uint8) for tensor in inputs])
        received = np.empty(sum(got), np.uint8)

        def deliver() -> None:
            for target, share in zip(targets, np.split(received, np.cumsum(got)), strict=False):
                target.array.view(np.uint8)[:] = share
                target.write_back()

        work = self._carrier().alltoall_base(*map(torch.from_numpy, (received, sent)), got, given)
        return _Delivery(work, list(outputs), deliver)
