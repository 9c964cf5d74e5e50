"""A collective that is under way, as torch.distributed's Work and as a torch future."""

import sys
from concurrent import futures
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from .._group import Group
from .._native import Error, Status
from .._reasons import reason_for

# A torch future's callbacks may wait for other collectives, so each needs a thread of its own.
_CALLBACK_THREADS = futures.ThreadPoolExecutor(sys.maxsize, "libask-callbacks")


class Work(distributed.Work):
    def __init__(
        self,
        group: Group,
        ended: futures.Future[None],
        result: Any,
        gpu: torch.device | None = None,
        seconds: float = 0,
    ) -> None:
        """`seconds` limits a wait that names no limit of its own."""
        super().__init__()
        self._group, self._ended, self._result = group, ended, result
        self._gpu, self._seconds = gpu, seconds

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
        # A future that knows its GPU orders its callbacks' kernels before those of its waiters.
        trigger: torch.futures.Future[None] = torch.futures.Future(
            devices=[self._gpu] if self._gpu else None
        )
        # C++ takes what set_exception() gives for a value. Only a callback can raise a real error.
        future = trigger.then(lambda _: self.result())

        def pull_trigger() -> None:
            # The callbacks run on the GPU that is current here, which would be GPU 0.
            with torch.cuda.device(self._gpu) if self._gpu else nullcontext():
                trigger.set_result(None)

        def hand_over(_: object) -> None:
            try:
                _CALLBACK_THREADS.submit(pull_trigger)
            except RuntimeError:  # The interpreter is ending.
                pull_trigger()

        self._ended.add_done_callback(hand_over)
        return future

    def result(self) -> Any:
        self.wait()
        return self._result

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._ended.done()

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        return self._ended.exception() if self._ended.done() else None
