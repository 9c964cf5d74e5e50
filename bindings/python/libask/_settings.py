"""Keyword arguments, and how they fill the library's options. None means the default."""

import ctypes
import datetime
import math
import operator
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, get_args

from ._reasons import public
from ._structs import ContextOptions, Sized

LogLevel = Literal["error", "warn", "info", "debug"]
Duration = float | datetime.timedelta | str  # Seconds, or text such as "10s".

_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


class ContextSettings(TypedDict, total=False):
    backend: str | None
    key_file: str | os.PathLike[str] | None
    secret: bytes | None
    insecure: bool | None
    device: str | None
    log_level: LogLevel | None


class SwitchSettings(ContextSettings, total=False):
    cells: int | None
    lease_cells: int | None
    parent: str | None
    memory_limit: int | None
    threads: int | None


class _PartySettings(ContextSettings, total=False):
    name: str | None
    run: str | None
    switch: str | None
    timeout: Duration | None
    join_timeout: Duration | None


class GroupSettings(_PartySettings, total=False):
    """As ask_group_options in allreduce.h, where `root` and `switch` end in _address.

    The timeouts are seconds, a timedelta, or text such as "10s".
    """

    root: str | None
    stagger: bool | None
    unique: bool | None
    no_shared_memory: bool | None


class TaskSettings(_PartySettings, total=False):
    """As ask_task_options in ask.h, where `switch` is switch_address.

    The timeouts, `deadline`, `window` and `lateness` are seconds, a timedelta, or text like "10s".
    """

    listen: str | None
    to: str | Sequence[str] | None
    senders: int | None
    rank: int | None
    partition: int | None
    partitions: int | None
    decimals: int | None
    defer_verdict: bool | None
    deadline: Duration | None
    memory_limit: int | None
    layout: str | None
    cells: int | None
    combine: bool | None
    combiner_memory: int | None
    replay_memory: int | None
    via: str | None
    spill_dir: str | os.PathLike[str] | None
    window: Duration | None
    lateness: Duration | None
    id: str | None
    state_dir: str | os.PathLike[str] | None
    window_file: str | os.PathLike[str] | None


def index_in(choices: Any, value: object, what: str) -> int:
    """The place of a value among those of a Literal."""
    names = get_args(choices)
    if value not in names:
        raise public(ValueError(f"{what} is {value!r}, and not one of {', '.join(names)}"))
    return names.index(value)


def set_field(options: Sized, name: str, value: Any) -> None:
    """Refuses what ctypes would cut short without a word."""
    kind = {field[0]: field[1] for field in options._fields_}[name]
    if kind is ctypes.c_char_p:
        value = os.fsencode(value)
        if b"\0" in value:
            raise public(ValueError(f"{name} has a NUL character in it"))
    elif not 0 <= operator.index(value) < 256 ** ctypes.sizeof(kind):
        raise public(ValueError(f"{name} is out of range: {value}"))
    setattr(options, name, value)


def in_seconds(name: str, value: Duration) -> float:
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|m|h|d|)", value)
        seconds = float(match[1]) * _SECONDS_IN[match[2]] if match else math.nan
    else:
        seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    if not (0 < seconds < math.inf or (name == "lateness" and seconds == 0)):
        raise ValueError(f'{name} is {value}, and must be a time in seconds above 0, or like "10s"')
    return float(seconds)


def _milliseconds(name: str, value: Duration) -> int:
    exact = round(1000 * in_seconds(name, value), 4)  # 1000 * 0.07 is above 70.
    if name == "window" and (exact % 1 or not exact):
        raise ValueError(f"window is {value}, and must be a whole number of milliseconds")
    return max(math.ceil(exact), 1)  # The library takes 0 for its default.


def _apply(options: Sized, name: str, value: Any) -> None:
    if name == "secret":
        options.secret, options.secret_size = bytes(memoryview(value)), memoryview(value).nbytes
    elif name in ("timeout", "join_timeout", "deadline", "window", "lateness"):
        set_field(options, f"{name}_ms", _milliseconds(name, value))
    elif name in ("combine", "stagger"):
        set_field(options, name, 1 if value else 2)
    elif name == "log_level":
        options.log_level = 1 + index_in(LogLevel, value, name)
    elif name == "to" and not isinstance(value, str):
        set_field(options, name, ",".join(value))
    else:
        set_field(options, f"{name}_address" if name in ("switch", "root") else name, value)


def fill(options: Sized, settings: Mapping[str, object], known: Any) -> ContextOptions:
    """Returns the context's share of the settings. `known` is their TypedDict."""
    context = ContextOptions()
    for name, value in settings.items():
        if name not in known.__optional_keys__:
            raise TypeError(f"no setting {name!r}; there are {sorted(known.__optional_keys__)}")
        if value is not None:
            _apply(context if name in ContextSettings.__optional_keys__ else options, name, value)
    return context
