"""A group's calls that are under way, and the thread that settles their futures."""

import ctypes
import os
import select
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from . import _native
from ._handle import Handle
from ._native import Error, Status
from ._reasons import reason_for
from ._structs import CallOptions


@dataclass(frozen=True, eq=False)
class _Pending:
    call: ctypes.c_void_p
    future: Future[Any]
    result_of: Callable[[ctypes.c_void_p], object]
    buffers: object  # The library uses them until the call ends.


class Calls:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._pending: list[_Pending] = []
        # Held from a call's start until it is listed, since the descriptor may tell of it before.
        self._lock = threading.RLock()
        self._is_closing = False
        with handle.use() as group:
            self._ended = handle.check(_native.group_fd(group))
        self._wake = os.eventfd(0, os.EFD_CLOEXEC)
        self._thread = threading.Thread(target=self._watch, name="libask-calls", daemon=True)
        self._thread.start()

    def start(
        self, options: CallOptions, buffers: object, result_of: Callable[[ctypes.c_void_p], object]
    ) -> Future[Any]:
        pending = _Pending(ctypes.c_void_p(), Future(), result_of, buffers)
        pending.future.set_running_or_notify_cancel()
        with self._handle.use() as group, self._lock:
            if self._is_closing:
                raise Error(Status.USAGE, "the group is closed")
            self._pending.append(pending)
            try:
                status = _native.call_start(
                    ctypes.byref(pending.call), group, ctypes.byref(options)
                )
            finally:
                if not pending.call:
                    self._pending.remove(pending)
            self._handle.check(status)
            if len(self._pending) == 1:
                os.eventfd_write(self._wake, 1)
        return pending.future

    def _watch(self) -> None:
        """The handle stays open until this closes it."""
        idle, busy = select.poll(), select.poll()
        idle.register(self._wake, select.POLLIN)
        busy.register(self._ended, select.POLLIN)
        while True:
            with self._lock:
                is_busy = bool(self._pending)
                if self._is_closing and not is_busy:
                    break
            if is_busy:
                busy.poll()
                self._settle_ended()
            else:
                idle.poll()
                os.eventfd_read(self._wake)
        os.close(self._wake)
        self._handle.close()

    def _settle_ended(self) -> None:
        with self._lock:
            states = [(each, _native.call_test(each.call)) for each in self._pending]
            self._pending = [each for each, state in states if state == _native.AGAIN]
        for each, state in states:
            if state == _native.AGAIN:
                continue
            try:
                self._handle.check(state)
                result = each.result_of(each.call)
            except Exception as error:
                each.future.set_exception(error)
            else:
                each.future.set_result(result)
            finally:
                _native.call_close(each.call)

    def close(self) -> None:
        """Lets the calls end, and then closes the handle."""
        if self._handle.is_foreign:
            return
        with self._lock:
            self._is_closing = True
            os.eventfd_write(self._wake, 1)
        if self._thread is not threading.current_thread():
            try:
                self._thread.join()
            except BaseException as error:
                self._handle.cancel(reason_for(error))
                raise
