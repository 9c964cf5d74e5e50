"""Calls on tensors that are under way, by the integers that BytePS's API knows them by."""

import itertools
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch

from ..._group import Collective
from ...torch._tensors import Staged
from .._worker import current


class Call(NamedTuple):
    future: Future[Any]
    staged: Staged
    output: torch.Tensor

    def finish(self) -> torch.Tensor:
        self.future.result()
        self.staged.write_back()
        return self.output


_calls: dict[int, Call] = {}
_numbers = itertools.count(1)


def start(collective: Collective, tensor: torch.Tensor, name: str | None, **terms: Any) -> int:
    """Works in place."""
    staged = Staged(tensor)
    future = current().start(
        collective, staged.array, staged.array, name, **staged.settings, **terms
    )
    handle = next(_numbers)
    _calls[handle] = Call(future, staged, tensor)
    return handle


def poll(handle: int) -> bool:
    """Whether synchronize() would return at once."""
    if handle not in _calls:
        raise ValueError(f"handle {handle} is unknown, or was synchronized already")
    return _calls[handle].future.done()


def claim(handle: int) -> Call:
    """Uses up the handle, for a caller that may never finish the call."""
    return _calls.pop(handle)


def finish(handle: int) -> torch.Tensor:
    _calls[handle].future.exception()  # After Ctrl-C here, the handle is still good.
    return claim(handle).finish()


def synchronize(handle: int) -> torch.Tensor | None:
    """Waits for a call, and returns its tensor. A handle that is used up gives None."""
    return finish(handle) if handle in _calls else None
