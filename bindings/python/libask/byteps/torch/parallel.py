"""A model whose backward pass ends with every gradient averaged, for a plain optimizer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ._broadcast import broadcast_parameters
from ._gradients import Gradients
from ._handles import finish, start
from .compression import Compression, Compressor
from .ops import size

__all__ = ["DistributedDataParallel"]


def _broadcast_buffers(module: nn.Module) -> None:
    """One call for each type. All ranks run forward() in one order, so the calls need no tag."""
    kinds: dict[object, list[Tensor]] = defaultdict(list)
    for buffer in module.buffers():
        # Through `.data`, an earlier forward pass that saved the buffer can still go backward.
        kinds[buffer.dtype, buffer.device].append(buffer.data)
    flats = [torch.cat([buffer.reshape(-1) for buffer in kind]) for kind in kinds.values()]
    handles = [start("broadcast", flat, None, root=0) for flat in flats]
    for handle, kind in zip(handles, kinds.values(), strict=True):
        parts = finish(handle).split_with_sizes([buffer.numel() for buffer in kind])
        for buffer, part in zip(kind, parts, strict=True):
            buffer.copy_(part.view_as(buffer))


class DistributedDataParallel(nn.Module):
    """Gives `module` rank 0's state. As in BytePS, neither it nor its inputs are moved.

    Each forward pass broadcasts rank 0's buffers, so all ranks must run it, in evaluation too,
    unless `broadcast_buffers` is false. Ranks may take different branches of the model. Each
    parameter is a call of its own, so PyTorch's wrapper costs less for many small ones.
    """

    def __init__(
        self,
        module: nn.Module,
        device_ids: Sequence[int | str | torch.device] | None = None,
        broadcast_buffers: bool = True,
        compression: type[Compressor] = Compression.none,
    ) -> None:
        super().__init__()
        if device_ids and len(device_ids) > 1:
            raise ValueError(f"device_ids is {device_ids}, and a rank has only one device")
        self.module, self.device_ids, self.broadcast_buffers = module, device_ids, broadcast_buffers
        self._compression = compression
        self._should_send = True
        self._has_backward_averaged = False
        self._gradients.watch(module.named_parameters())
        broadcast_parameters(module.state_dict(), root_rank=0)

    @cached_property
    def _gradients(self) -> Gradients:
        return Gradients(self._compression, self._on_gradient)

    def __getstate__(self) -> dict[str, Any]:
        """A copy's parameters have no hooks, so it starts afresh if it trains."""
        return {name: value for name, value in vars(self).items() if name != "_gradients"}

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if torch.is_grad_enabled():
            self._has_backward_averaged = False
            self._gradients.watch(self.module.named_parameters())
        if self.broadcast_buffers and size() > 1:
            _broadcast_buffers(self.module)
        return self.module(*inputs, **keywords)

    def _on_gradient(self, parameter: Tensor) -> None:
        self._has_backward_averaged = False
        if parameter in self._gradients.sent:
            raise RuntimeError(
                f"{self._gradients.sent[parameter].tag} got a second gradient while it was being "
                "averaged: call synchronize() after backward(), or checkpoint with "
                "use_reentrant=False"
            )
        if self._should_send:
            self._gradients.send(parameter, in_place=True)
            torch.autograd.Variable._execution_engine.queue_callback(self._end_backward)

    def _end_backward(self) -> None:
        """A reentrant checkpoint has a backward pass of its own, inside a node of the whole."""
        is_whole = torch._C._current_autograd_node() is None
        if self._gradients.sent and (is_whole or self._gradients.are_all_sent()):
            self._gradients.average(self.module.named_parameters())
            self._has_backward_averaged = True

    def synchronize(self) -> None:
        """Averages the gradients, unless the backward pass has just done that.

        Only a rank needs it that had no backward pass, or whose used parameters were all inside
        reentrant checkpoints.
        """
        if not self._has_backward_averaged and size() > 1:
            self._gradients.average(self.module.named_parameters())
        self._has_backward_averaged = False

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients add up locally, until a backward pass outside this."""
        before, self._should_send = self._should_send, False
        try:
            yield
        finally:
            self._should_send = before
