"""Tensors of any type, layout and device, as the arrays that Group.start takes."""

import torch

from .. import _shapes
from .._group import Array, CallSettings
from .._reasons import public

_NUMPY_INTEGERS = {1: torch.uint8, 2: torch.int16}


def describe(tensor: torch.Tensor) -> str:
    return _shapes.describe(str(tensor.dtype).removeprefix("torch."), tensor.shape)


def array_of(host: torch.Tensor) -> Array:
    """A contiguous CPU tensor's own memory, flat. Types that NumPy lacks become integers."""
    flat = host.detach().as_strided((host.numel(),), (1,))
    if flat.is_complex():
        flat = torch.view_as_real(flat).view(-1)
    if flat.dtype == torch.bfloat16 or (flat.element_size() == 1 and flat.dtype != torch.int8):
        flat = flat.view(_NUMPY_INTEGERS[flat.element_size()])
    return flat.numpy()


class Staged:
    """`array` is the tensor's memory where that can be, and else a copy, which is pinned for CUDA.

    Pass `settings` on to the call. A bool is a uint8, and a complex number is two floats. Without
    `read`, a copy starts with no contents.
    """

    def __init__(self, tensor: torch.Tensor, *, read: bool = True) -> None:
        if tensor.layout != torch.strided:
            raise public(TypeError(f"this collective takes dense tensors, and not {tensor.layout}"))
        if tensor.is_quantized:
            raise public(TypeError(f"libask does not support {tensor.dtype}: dequantize it first"))
        self._tensor = self.host = tensor.detach()
        self._stream = torch.cuda.current_stream(tensor.device) if tensor.is_cuda else None
        if not (tensor.is_cpu and tensor.is_contiguous()) or tensor.is_conj() or tensor.is_neg():
            self.host = torch.empty(
                tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda
            )
            if read:
                self.host.copy_(self._tensor)
        self.array = array_of(self.host)
        self.settings: CallSettings = {
            "bfloat16": tensor.dtype == torch.bfloat16,
            "shape": describe(tensor),
        }

    def write_back(self) -> None:
        """Any thread may call it. The tensor has the array's contents when it returns."""
        if self.host is self._tensor:
            return
        # Only that mode may write a tensor that was made in it, and it is each thread's own.
        with torch.inference_mode():
            if self._stream is None:
                self._tensor.copy_(self.host)
            else:
                with torch.cuda.stream(self._stream):
                    self._tensor.copy_(self.host)
