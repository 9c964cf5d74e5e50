"""Tensors of any type, layout and device, as the arrays that a group's calls take."""

import functools
import itertools
from contextlib import nullcontext

import torch
from torch import Tensor

from .. import _shapes
from .._reasons import public
from .._requests import Array, CallSettings
from ._cuda import Copier

_NUMPY_INTEGERS = {1: torch.uint8, 2: torch.int16}
_LEAST_PIECE, _MOST_PIECES = 4 * 2**20, 16
_WHOLE = [slice(None)]


@functools.lru_cache(1024)
def _describe(dtype: torch.dtype, shape: torch.Size) -> str:
    return _shapes.describe(str(dtype).removeprefix("torch."), shape)


def describe(tensor: Tensor) -> str:
    return _describe(tensor.dtype, tensor.shape)


def gpu_of(*tensors: Tensor) -> torch.device | None:
    for tensor in tensors:
        if tensor.is_cuda:
            return tensor.device
    return None


def _flat(contiguous: Tensor) -> Tensor:
    """view() would keep the odd stride that a single element may have."""
    return contiguous.as_strided((contiguous.numel(),), (1,))


def array_of(host: Tensor) -> Array:
    """A contiguous CPU tensor's own memory, flat. Types that NumPy lacks become integers."""
    if host.is_complex():
        host = torch.view_as_real(host)
    if host.dtype == torch.bfloat16 or (host.element_size() == 1 and host.dtype != torch.int8):
        host = _flat(host).view(_NUMPY_INTEGERS[host.element_size()])
    return host.numpy().ravel()


def _cut(array: Array) -> list[slice]:
    """By size alone, since another rank's tensor may be on another kind of device."""
    if array.nbytes < 2 * _LEAST_PIECE:
        return _WHOLE
    step = _LEAST_PIECE * -(-array.nbytes // (_LEAST_PIECE * _MOST_PIECES)) // array.itemsize
    return [slice(start, start + step) for start in range(0, array.size, step)]


def _without_repeats(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """An expanded tensor has one place for several elements, so copy_() would refuse it."""
    for dimension, stride in enumerate(target.stride()):
        if stride == 0 and target.size(dimension) > 1:
            first = source.narrow(dimension, 0, 1)
            if not ((source == first) | ((source != source) & (first != first))).all():
                raise public(ValueError("the tensor is expanded, and cannot hold the result"))
            target, source = target.narrow(dimension, 0, 1), first
    return target, source


class Staged:
    """`array` is the tensor's memory where that can be, and else a copy, which is pinned for CUDA.

    Pass `settings` on to the call. A bool is a uint8, and a complex number is two floats. Without
    `read`, a copy starts with no contents. Without `wait`, one from a GPU is only begun, and
    arrived() waits for it.
    """

    def __init__(self, tensor: Tensor, *, read: bool = True, wait: bool = True) -> None:
        if tensor.layout != torch.strided:
            raise public(TypeError(f"this collective takes dense tensors, and not {tensor.layout}"))
        if tensor.is_quantized:
            raise public(TypeError(f"libask does not support {tensor.dtype}: dequantize it first"))
        self._tensor = self._dense = self.host = tensor.detach()
        self._copier = None
        if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            self._dense = self.host = self._tensor.new_empty(tensor.shape)
            if read:
                self._dense.copy_(self._tensor)
        if tensor.is_cuda:
            self._copier = Copier(tensor.device)
            self.host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        elif not tensor.is_cpu:
            raise public(TypeError(f"libask does not support tensors on {tensor.device.type}"))
        self.array = array_of(self.host)
        self.settings: CallSettings = {
            "bfloat16": tensor.dtype == torch.bfloat16,
            "shape": describe(tensor),
        }
        self.pieces = _cut(self.array)
        self._written = itertools.count(1)
        self._arrivals = []
        if self._copier and read:
            self._arrivals = [self._copier.start(*self._sides(piece)) for piece in self.pieces]
            if wait:
                self.arrived()

    @property
    def is_in_place(self) -> bool:
        return self.host is self._tensor

    def _sides(self, piece: slice) -> tuple[Tensor, Tensor]:
        """The piece on the host, and on the GPU."""
        host, device = (
            _flat(torch.view_as_real(side) if side.is_complex() else side)[piece]
            for side in (self.host, self._dense)
        )
        return host, device

    def arrived(self, piece: slice | None = None) -> Array:
        """One of `pieces`, or the whole array, once it has its contents."""
        if self._copier and self._arrivals:
            self._copier.finish(self._arrivals[self.pieces.index(piece) if piece else -1])
        return self.array[piece] if piece else self.array

    def write_back(self, piece: slice | None = None) -> None:
        """Any thread may call it. Once all pieces are written, the tensor has the contents."""
        if self.is_in_place:
            return
        # Only that mode may write a tensor that was made in it, and it is each thread's own.
        with torch.inference_mode():
            if self._copier:
                host, device = self._sides(piece or slice(None))
                with self._copier.until_done():
                    device.copy_(host, non_blocking=True)
            is_whole = not piece or next(self._written) == len(self.pieces)
            if is_whole and self._dense is not self._tensor:
                with self._copier.until_done() if self._copier else nullcontext():
                    target, source = _without_repeats(self._tensor, self._dense)
                    target.copy_(source)
