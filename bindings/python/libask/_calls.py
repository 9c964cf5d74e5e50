"""A group's calls that are under way, and the thread that settles their futures."""

import ctypes
import os
import select
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _native
from ._handle import Handle
from ._native import AGAIN, Error, Status
from ._reasons import reason_for
from ._structs import CallOptions

# Calls end in roughly the order of their starts, so a search seldom gets past this many.
_NEAR = 16
# When one does, a rest in proportion keeps the searches from taking a whole core.
_REST_FOR_A_CALL = 1e-5
# Python sees Ctrl-C only between waits in the library.
_MICROSECONDS_DEAF = 50_000


class Request(NamedTuple):
    options: CallOptions
    buffers: object  # The library uses them until the call ends.
    result_of: Callable[[ctypes.c_void_p], Any]


@dataclass(frozen=True, eq=False)
class _Pending:
    call: ctypes.c_void_p
    future: Future[Any]
    request: Request


def _await_readable(descriptor: int) -> None:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    poller.poll()


class Calls:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._pending: dict[_Pending, None] = {}  # Oldest first.
        # Held from a call's start until it is listed, since the descriptor may tell of it before.
        self._lock = threading.RLock()
        self._is_closing = False
        with handle.use() as group:
            self._ended = handle.check(_native.group_fd(group))
        self._wake = os.eventfd(0, os.EFD_CLOEXEC)
        self._thread = threading.Thread(target=self._watch, name="libask-calls", daemon=True)
        self._thread.start()

    def _begin(self, call: ctypes.c_void_p, group: ctypes.c_void_p, request: Request) -> None:
        if self._is_closing:
            raise Error(Status.USAGE, "the group is closed")
        options = ctypes.byref(request.options)
        self._handle.check(_native.call_start(ctypes.byref(call), group, options))

    def start(self, request: Request) -> Future[Any]:
        pending = _Pending(ctypes.c_void_p(), Future(), request)
        pending.future.set_running_or_notify_cancel()
        with self._handle.use() as group, self._lock:
            self._pending[pending] = None
            try:
                self._begin(pending.call, group, request)
            finally:
                if not pending.call:
                    del self._pending[pending]
                elif len(self._pending) == 1:
                    os.eventfd_write(self._wake, 1)
        return pending.future

    def run(self, request: Request) -> Any:
        """Waits on this thread, unless the group's own is watching the descriptor already."""
        if self._pending:
            return self.start(request).result()
        call = ctypes.c_void_p()
        with self._handle.use() as group:
            try:
                self._begin(call, group, request)
                while (state := _native.call_wait_for(call, _MICROSECONDS_DEAF)) == AGAIN:
                    pass
                self._handle.check(state)
                return request.result_of(call)
            except BaseException as error:
                self._handle.cancel(reason_for(error))  # Closing the call would give no reason.
                raise
            finally:
                _native.call_close(call)

    def _watch(self) -> None:
        """The handle stays open until this closes it."""
        while True:
            with self._lock:
                is_busy = bool(self._pending)
                if self._is_closing and not is_busy:
                    break
            if is_busy:
                _await_readable(self._ended)
                self._settle_ended()
            else:
                os.read(self._wake, 8)  # eventfd_read() does not try again after a signal.
        os.close(self._wake)
        self._handle.close()

    def _settle_ended(self) -> None:
        ended: list[tuple[_Pending, int]] = []
        passed = 0
        with self._lock:
            for each in self._pending:
                if (state := _native.call_test(each.call)) != AGAIN:
                    ended.append((each, state))
                elif (passed := passed + 1) == _NEAR and ended:
                    break
            for each, _ in ended:
                del self._pending[each]
        for each, state in ended:
            try:
                self._settle(each, state)
            except BaseException as error:  # A callback's sys.exit() must not end this thread.
                self._handle.cancel(reason_for(error))
        if passed > _NEAR:
            time.sleep(passed * _REST_FOR_A_CALL)

    def _settle(self, ended: _Pending, state: int) -> None:
        try:
            self._handle.check(state)
            result = ended.request.result_of(ended.call)
        except Exception as error:
            ended.future.set_exception(error)
        else:
            ended.future.set_result(result)
        finally:
            _native.call_close(ended.call)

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
