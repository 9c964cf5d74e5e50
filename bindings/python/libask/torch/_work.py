"""Calls that are under way, as torch.distributed's Work and as a torch future."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from datetime import timedelta
from typing import Any, NamedTuple

import torch
from torch import distributed

from .._group import Group
from .._native import Error, Status
from .._reasons import reason_for

# A torch future's callbacks may wait for other collectives, so each needs a thread of its own.
_CALLBACK_THREADS = futures.ThreadPoolExecutor(sys.maxsize, "libask-callbacks")


class Part(NamedTuple):
    call: futures.Future[Any]
    deliver: Callable[[Any], object]  # Takes the call's result, on the group's thread.


class Work(distributed.Work):
    def __init__(
        self, group: Group, parts: Sequence[Part], result: Any, seconds: float = 0
    ) -> None:
        """`seconds` limits a wait that names no limit of its own."""
        super().__init__()
        self._group, self._result, self._seconds = group, result, seconds
        self._ended: futures.Future[None] = futures.Future()
        self._lock = threading.Lock()
        self._parts_left = len(parts)
        self._error: Exception | None = None
        for part in parts:
            self._follow(*part)
        if not parts:
            self._ended.set_result(None)

    def _follow(self, call: futures.Future[Any], deliver: Callable[[Any], object]) -> None:
        def end_part(ended: futures.Future[Any]) -> None:
            try:
                deliver(ended.result())
            except Exception as error:
                self._error = self._error or error
                self._group.cancel(reason_for(error))
            with self._lock:
                self._parts_left -= 1
                if self._parts_left:
                    return
            if self._error:
                self._ended.set_exception(self._error)
            else:
                self._ended.set_result(None)

        call.add_done_callback(end_part)

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else self._seconds
        try:
            error = self._ended.exception(seconds if seconds > 0 else None)
        except futures.TimeoutError:
            error = Error(Status.TIMEOUT, f"timed out after {seconds:g} s of waiting for a call")
            self._group.cancel(str(error))
        except BaseException as interruption:
            self._group.cancel(reason_for(interruption))
            raise
        if error:
            raise error
        return True

    def get_future(self) -> torch.futures.Future[Any]:
        # C++ takes what set_exception() gives for a value. Only a callback can raise a real error.
        trigger: torch.futures.Future[None] = torch.futures.Future()
        future = trigger.then(lambda _: self.result())

        def pull_trigger(_: object) -> None:
            try:
                _CALLBACK_THREADS.submit(trigger.set_result, None)
            except RuntimeError:  # The interpreter is ending.
                trigger.set_result(None)

        self._ended.add_done_callback(pull_trigger)
        return future

    def result(self) -> Any:
        self.wait()
        return self._result

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._ended.done()

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Exception | None:
        return self._error
