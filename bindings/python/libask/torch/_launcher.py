"""Starts the calls of collectives in the order in which they were made, and follows them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from functools import partial
from typing import Any, NamedTuple

import torch

from .._calls import Request
from .._group import Group
from .._reasons import reason_for
from ._work import Work

_ENDED: futures.Future[None] = futures.Future()
_ENDED.set_result(None)


class Part(NamedTuple):
    """One call. All are untagged, since the ranks of a process group keep to one order."""

    prepare: Callable[[], Request]  # It may wait for a GPU.
    deliver: Callable[[Any], object] = lambda _: None  # Takes the call's result, on any thread.


class _Collective:
    def __init__(self, group: Group, parts: Sequence[Part]) -> None:
        self._group, self._parts = group, parts
        self._ends = itertools.count(1)
        self._error: BaseException | None = None
        self.ended: futures.Future[None] = futures.Future()

    def launch(self, after: Sequence[futures.Future[None]] = ()) -> None:
        followed = 0
        try:
            if after:
                futures.wait(after)
            for prepare, deliver in self._parts:
                self._group._start(prepare()).add_done_callback(partial(self._deliver, deliver))
                followed += 1
        except BaseException as error:
            for _ in self._parts[followed:]:
                self._end_part(error)
            raise

    def _deliver(self, deliver: Callable[[Any], object], call: futures.Future[Any]) -> None:
        try:
            deliver(call.result())
        except Exception as error:
            self._end_part(error)
        else:
            self._end_part(None)

    def _end_part(self, error: BaseException | None) -> None:
        """Only after the last is the memory the caller's again."""
        if error and not self._error:
            self._error = error
            self._group.cancel(reason_for(error))
        if next(self._ends) < len(self._parts):
            return
        if self._error:
            self.ended.set_exception(self._error)
        else:
            self.ended.set_result(None)


class Launcher:
    """A collective that has to wait for something is queued for a thread, as are all behind it."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._queue = futures.ThreadPoolExecutor(1, "libask-launcher")
        self._last_queued = _ENDED
        self._under_way: set[futures.Future[None]] = set()

    def start(
        self,
        parts: Iterable[Part],
        result: object,
        gpu: torch.device | None = None,
        *,
        blocks: bool = False,
        is_fence: bool = False,
        seconds: float = 0,
    ) -> Work:
        """`blocks` says that the caller will wait at once. A fence starts when all others end."""
        try:
            parts = list(parts)
            after = list(self._under_way) if is_fence else []
            is_queued = bool(gpu or after) or not self._last_queued.done()
            if blocks and len(parts) == 1 and not is_queued and not seconds:
                parts[0].deliver(self._group._run(parts[0].prepare()))
                return Work(self._group, _ENDED, result)
            collective = _Collective(self._group, parts)
            self._under_way.add(collective.ended)
            collective.ended.add_done_callback(self._under_way.discard)
            if is_queued:
                self._last_queued = self._queue.submit(collective.launch, after)
            else:
                collective.launch()
            return Work(self._group, collective.ended, result, gpu, seconds)
        except BaseException as error:
            self._group.cancel(reason_for(error))  # The other ranks would wait for this one's call.
            raise

    def close(self) -> None:
        futures.wait([self._last_queued])
        self._group.close()
