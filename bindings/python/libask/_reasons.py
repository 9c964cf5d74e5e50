"""What the peers are told of an exception. Its own words may quote this process's data."""

import sys
import threading
from typing import TypeVar

from ._native import Error

_E = TypeVar("_E", bound=BaseException)


def public(error: _E) -> _E:
    """Marks an error of ours whose message holds no data, so that the peers may see it."""
    vars(error)["_is_public"] = True
    return error


def reason_for(error: BaseException) -> str:
    if getattr(error, "_is_public", False):
        return f"{type(error).__name__}: {error}"
    if isinstance(error, Error):  # It may be another task's, and name a key.
        return f"libask.Error with the status {error.status.name}"
    return type(error).__name__


def is_failure(error: BaseException | None) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0))


def uncaught() -> BaseException | None:
    """The exception that is ending the script, for what runs at exit."""
    is_ending = not threading.main_thread().is_alive() and not hasattr(sys, "ps1")
    return getattr(sys, "last_value", None) if is_ending else None
