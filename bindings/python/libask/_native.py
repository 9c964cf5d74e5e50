"""The library's functions. Those that may wait release the GIL, and the others keep it."""

import ctypes
import enum
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

_PATH = str(Path(__file__).with_name("libask.so"))
# Getting the GIL back can take 5 ms, which is far longer than a call that does not wait.
_WAITING, _QUICK = ctypes.CDLL(_PATH), ctypes.PyDLL(_PATH)

AGAIN = -1


class Status(enum.IntEnum):
    USAGE = -2
    MEMORY = -3
    SYSTEM = -4
    BACKEND = -5
    REFUSED = -6
    TIMEOUT = -7
    PEER = -8
    SWITCH = -9
    OVERFLOW = -10
    CORRUPT = -11
    CANCELLED = -12


class Error(RuntimeError):
    """An error of libask's. Its message names the cause."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = Status(status)

    def __str__(self) -> str:
        return str(self.args[1])


def _bind(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, f"ask_{name}")
    function.restype, function.argtypes = result, arguments
    return function


_ONE, _TWO = [c_void_p], [c_void_p, c_void_p]

context_open = _bind(_WAITING, "context_open", c_int, *_TWO)
context_close = _bind(_WAITING, "context_close", None, *_ONE)
context_error = _bind(_QUICK, "context_error", c_char_p, *_ONE)

task_open = _bind(_WAITING, "task_open", c_int, *_TWO)
task_close = _bind(_WAITING, "task_close", None, *_ONE)
task_error = _bind(_WAITING, "task_error", c_char_p, *_ONE)
task_describe = _bind(_WAITING, "task_describe", c_int, *_TWO)
task_stats = _bind(_WAITING, "task_stats", c_int, *_TWO)
miss_cause_name = _bind(_QUICK, "miss_cause_name", c_char_p, c_int)
task_column = _bind(_WAITING, "task_column", c_int, c_void_p, c_size_t, c_void_p)
push_stream = _bind(_WAITING, "push_stream", c_int, *_TWO)
finish = _bind(_WAITING, "finish", c_int, *_ONE)
wait = _bind(_WAITING, "wait", c_int, *_ONE)
test = _bind(_WAITING, "test", c_int, *_ONE)
declare = _bind(_WAITING, "declare", c_int, *_ONE, c_char_p)
confirm = _bind(_WAITING, "confirm", c_int, *_ONE)
task_fd = _bind(_WAITING, "task_fd", c_int, *_ONE)
cancel = _bind(_WAITING, "cancel", None, c_void_p, c_char_p)
pull_stream = _bind(_WAITING, "pull_stream", c_int, c_void_p, c_uint64, c_uint64, c_void_p)
push_timed_arrow = _bind(_WAITING, "push_timed_arrow", c_int64, *_TWO, *_TWO)
next_window = _bind(_WAITING, "next_window", c_int, *_TWO)
close_windows = _bind(_WAITING, "close_windows", c_int, *_ONE)
checkpoint = _bind(_WAITING, "checkpoint", c_int64, *_TWO)
resume = _bind(_WAITING, "resume", c_int64, *_TWO)

switch_open = _bind(_WAITING, "switch_open", c_int, *_TWO)
switch_close = _bind(_WAITING, "switch_close", None, *_ONE)
switch_error = _bind(_QUICK, "switch_error", c_char_p, *_ONE)
switch_retire = _bind(_WAITING, "switch_retire", c_int, *_ONE)
switch_describe = _bind(_WAITING, "switch_describe", c_int, *_TWO)

group_open = _bind(_WAITING, "group_open", c_int, *_TWO)
group_close = _bind(_WAITING, "group_close", None, *_ONE)
group_error = _bind(_QUICK, "group_error", c_char_p, *_ONE)
group_describe = _bind(_QUICK, "group_describe", c_int, *_TWO)
group_fd = _bind(_QUICK, "group_fd", c_int, *_ONE)
group_cancel = _bind(_WAITING, "group_cancel", None, c_void_p, c_char_p)
call_start = _bind(_WAITING, "call_start", c_int, c_void_p, *_TWO)
call_test = _bind(_QUICK, "call_test", c_int, *_ONE)
call_wait_for = _bind(_WAITING, "call_wait_for", c_int, c_void_p, c_uint64)
call_result = _bind(_QUICK, "call_result", c_int, *_TWO)
call_close = _bind(_QUICK, "call_close", None, *_ONE)

_CIPHER = [*_TWO, c_size_t, c_char_p, c_size_t, c_char_p, c_char_p]
seal = _bind(_WAITING, "python_seal", c_int, *_CIPHER)
unseal = _bind(_WAITING, "python_unseal", c_int, *_CIPHER)


def version() -> str:
    return str(_bind(_QUICK, "version", c_char_p)().decode())
