"""A native task or group with its context, which no thread can free under another's call."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import _native
from ._native import Error, Status
from ._structs import ContextOptions, Sized


@dataclass(frozen=True)
class Functions:
    kind: str
    open: Callable[..., int]
    close: Callable[..., None]
    cancel: Callable[..., None]
    error: Callable[..., bytes]


class Handle:
    def __init__(self, functions: Functions, options: Sized, context: ContextOptions) -> None:
        self._functions, self._pid = functions, os.getpid()
        self._context, self._address = ctypes.c_void_p(), ctypes.c_void_p()
        self._lock = threading.RLock()  # The collector may close it within any other call.
        self._users, self._is_closed = 1, False
        try:
            if status := _native.context_open(ctypes.byref(self._context), ctypes.byref(context)):
                raise Error(status, _native.context_error(self._context).decode(errors="replace"))
            options.context, options.open_in_background = self._context, True
            self.check(functions.open(ctypes.byref(self._address), ctypes.byref(options)))
        except BaseException:
            self._leave()
            raise

    @property
    def is_foreign(self) -> bool:
        return self._pid != os.getpid()

    def error(self, status: int) -> Error:
        return Error(status, self._functions.error(self._address).decode(errors="replace"))

    def check(self, result: int) -> int:
        if result < 0:
            raise self.error(result)
        return result

    @contextmanager
    def use(self) -> Iterator[Any]:
        if self.is_foreign:
            raise Error(Status.USAGE, f"the {self._functions.kind} belongs to the parent process")
        with self._lock:
            if self._is_closed:
                raise Error(Status.USAGE, f"the {self._functions.kind} is closed")
            self._users += 1
        try:
            yield self._address
        finally:
            self._leave()

    def _leave(self) -> None:
        with self._lock:
            self._users -= 1
            is_last = not self._users
        if is_last:
            self._functions.close(self._address)
            _native.context_close(self._context)

    def cancel(self, reason: str) -> None:
        """Does nothing once it is closed."""
        try:
            with self.use() as address:
                self._functions.cancel(address, reason.encode(errors="backslashreplace"))
        except Error:
            pass

    def close(self, interrupting: str | None = None) -> None:
        """Calls that are under way end first. They are cancelled if there is a reason to give."""
        if self.is_foreign:
            return
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
            is_in_use = self._users > 1
        if was_closed:
            return
        if is_in_use and interrupting:
            self._functions.cancel(self._address, interrupting.encode())
        self._leave()
