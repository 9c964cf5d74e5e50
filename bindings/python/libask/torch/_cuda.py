"""Copies between a GPU and pinned memory, beside the stream on which the caller computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_cuda: Any = torch.cuda  # Its streams and events have no annotations.


@contextmanager
def on_stream(stream: Any) -> Iterator[None]:
    """A new thread is on GPU 0. Going back to a stream there would make a context on it."""
    with _cuda.device(stream.device), _cuda.stream(stream):
        yield


class Copier:
    """Its copies follow what the caller's stream holds as it is made. Any thread may use it."""

    def __init__(self, device: torch.device) -> None:
        # From the pool with high priority, in which a program's own streams seldom are.
        self._stream = _cuda.Stream(device, priority=-1)
        self._stream.wait_stream(_cuda.current_stream(device))

    def start(self, target: Tensor, source: Tensor) -> Any:
        """Gives an event for finish()."""
        with on_stream(self._stream):
            target.copy_(source, non_blocking=True)
            return self._stream.record_event(_cuda.Event(blocking=True))

    def finish(self, event: Any) -> None:
        with _cuda.device(self._stream.device):
            event.synchronize()

    @contextmanager
    def until_done(self) -> Iterator[None]:
        """The block works on the copier's stream, and ends when the GPU has done that work."""
        with on_stream(self._stream):
            yield
            self._stream.record_event(_cuda.Event(blocking=True)).synchronize()
