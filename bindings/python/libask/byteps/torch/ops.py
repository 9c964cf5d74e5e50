"""push_pull in its four forms. Calls are matched by name, and those of one name in order.

`version` and `priority` are accepted and have no effect. A name may change its shape and type
between calls. fp16 is added as fp32, and integer sums wrap.
"""

from typing import Any

import torch

from ..._reasons import public
from .._worker import init, local_rank, local_size, rank, resume, shutdown, size, suspend
from ._handles import finish, poll, start, synchronize
from .compression import Compression, Compressor

__all__ = [
    "declare",
    "init",
    "local_rank",
    "local_size",
    "poll",
    "push_pull",
    "push_pull_async",
    "push_pull_async_inplace",
    "push_pull_inplace",
    "rank",
    "resume",
    "shutdown",
    "size",
    "suspend",
    "synchronize",
]


def declare(name: str) -> int:
    """BytePS numbers names in the order of declaration. Here the name itself travels."""
    return 0


def push_pull_async_inplace(
    tensor: torch.Tensor,
    average: bool = True,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
) -> int:
    """Returns a handle. The tensor is the call's until synchronize()."""
    if tensor.element_size() == 1 and tensor.dtype not in (torch.int8, torch.uint8):
        raise public(TypeError(f"push_pull cannot add {tensor.dtype}"))
    return start("allreduce", tensor, name, op="average" if average else "sum", wrap=True)


def push_pull_async(
    tensor: torch.Tensor,
    average: bool = True,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
) -> int:
    """Returns a handle, for which synchronize() gives a new tensor."""
    return push_pull_async_inplace(
        tensor.detach().clone(memory_format=torch.contiguous_format), average, name
    )


def push_pull_inplace(
    tensor: torch.Tensor,
    average: bool = True,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
) -> torch.Tensor:
    return finish(push_pull_async_inplace(tensor, average, name))


class _PushPull(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, average: bool, name: str | None) -> torch.Tensor:
        ctx.terms = average, name
        return finish(push_pull_async(tensor, average, name))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return push_pull(gradients[0], *ctx.terms), None, None


def push_pull(
    tensor: torch.Tensor,
    average: bool = True,
    name: str | None = None,
    version: int = 0,
    priority: int = 0,
    compression: type[Compressor] = Compression.none,
) -> torch.Tensor:
    """The average or sum over all ranks, as a new tensor that autograd can go through."""
    compressed, context = compression.compress(tensor)
    result = _PushPull.apply(compressed, average, name)  # type: ignore[no-untyped-call]
    return compression.decompress(result, context)
