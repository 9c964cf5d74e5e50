"""What the top-k hook has not yet sent of each parameter's gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C._distributed_c10d import GradBucket

from .._reasons import public
from .._requests import Array
from ._tensors import describe

# torch.distributed.checkpoint loads a tuple whole. Of a dict, it loads only the keys that it finds
# there already, and a new state has none.
Saved = tuple[tuple[str, Tensor], ...]


class Residuals:
    """A hook is not told the parameters' names, and DDP regroups its buckets after one step.

    So a parameter is known by its place in the first step, which is the same after a restart.
    """

    def __init__(self) -> None:
        self._names: dict[Tensor, str] = {}
        self._arrays: dict[str, Array] = {}
        self._is_loaded = False

    def of(self, bucket: GradBucket, dtype: np.dtype[Any]) -> list[Array]:
        found = []
        for place, parameter in enumerate(bucket.parameters()):
            if (name := self._names.get(parameter)) is None:
                name = f"{describe(parameter)} at place {place} of bucket {bucket.index()}"
                self._names[parameter] = name
            if name not in self._arrays:
                if self._is_loaded:
                    raise public(ValueError(f"the residuals are of a model with no {name}"))
                size = parameter.numel() * (2 if parameter.is_complex() else 1)
                self._arrays[name] = np.zeros(size, dtype)
            found.append(self._arrays[name])
        return found

    def save(self) -> Saved:
        return tuple((name, torch.from_numpy(each.copy())) for name, each in self._arrays.items())

    def load(self, saved: Saved) -> None:
        self._arrays = {name: tensor.numpy(force=True).copy() for name, tensor in saved}
        self._is_loaded = bool(saved)
