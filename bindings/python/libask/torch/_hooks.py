"""DistributedDataParallel's communication hooks. It refuses annotations that are strings."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, distributed
from torch._C._distributed_c10d import GradBucket, PrefixStore
from torch.distributed.constants import default_pg_timeout

from .._group import Array, SparseArray
from ._collectives import Collectives, Options
from ._tensors import Staged, describe
from ._top_k import largest
from ._work import Part

if TYPE_CHECKING:
    from typing_extensions import Unpack


class HookState:
    """Opens `group`, a libask.Group of the process group's ranks. They all make it together."""

    def __init__(
        self, process_group: distributed.ProcessGroup | None = None, **options: "Unpack[Options]"
    ) -> None:
        peers = process_group or distributed.group.WORLD
        if not isinstance(peers, distributed.ProcessGroup):
            raise ValueError("a hook needs a process group that this rank is in")
        store = PrefixStore("hook", peers.get_group_store())
        self._do = Collectives(store, peers.rank(), peers.size(), default_pg_timeout, options)
        self.group = self._do.group
        self._compared: set[int] = set()

    def _start(self, bucket: GradBucket, parts: Iterable[Part]) -> torch.futures.Future[Tensor]:
        """A bucket is flat, so the ranks compare its parameters when they first meet it."""
        if bucket.index() not in self._compared:
            self._compared.add(bucket.index())
            self.group.start("barrier", shape=", ".join(map(describe, bucket.parameters())))
        return self._do.start(parts, bucket.buffer()).get_future()

    def close(self) -> None:
        self.group.close()


class TopKState(HookState):
    """Each rank sends the largest `ratio` of a bucket, and adds the rest to its next gradient."""

    def __init__(
        self,
        process_group: distributed.ProcessGroup | None = None,
        ratio: float = 0.01,
        **options: "Unpack[Options]",
    ) -> None:
        if not 0 < ratio <= 1:
            raise ValueError(f"ratio is {ratio}, and must be above 0 and at most 1")
        super().__init__(process_group, **options)
        self.ratio = ratio
        self._of_buckets: dict[int, tuple[list[int], Array]] = {}
        self._of_parameters: dict[Tensor, Array] = {}  # Views of those.

    def _residual(self, bucket: GradBucket, like: Array) -> Array:
        """DDP regroups its buckets after the first step, so a residual follows its parameter."""
        parameters = bucket.parameters()
        layout = [id(parameter) for parameter in parameters]
        known = self._of_buckets.get(bucket.index())
        if known and known[0] == layout:
            return known[1]
        residual, start = np.zeros_like(like), 0
        for parameter in parameters:
            end = start + parameter.numel() * (2 if parameter.is_complex() else 1)
            residual[start:end] = self._of_parameters.get(parameter, 0)
            self._of_parameters[parameter], start = residual[start:end], end
        self._of_buckets[bucket.index()] = layout, residual
        return residual

    def _exchange(self, bucket: GradBucket) -> Iterator[Part]:
        own = Staged(bucket.buffer())
        is_narrow = own.array.itemsize < 4
        wide = Staged(own.host.float()) if is_narrow else own
        residual = self._residual(bucket, wide.array)
        with np.errstate(invalid="ignore", over="ignore"):
            residual += wide.array
        indices = largest(residual, math.ceil(self.ratio * len(residual)))
        values = residual[indices]
        # A loss scaler skips such a step, and what overflowed must not spoil the later ones.
        residual[indices if np.isfinite(values).all() else slice(None)] = 0
        call = self.group.start_sparse(indices, values, len(residual), op="average")
        wide.array.fill(0)

        def deliver(found: SparseArray) -> None:
            wide.array[found.indices] = found.values
            if is_narrow:
                own.host.copy_(wide.host)
            own.write_back()

        yield Part(call, deliver)


def allreduce_hook(state: HookState, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Averages the gradients. 16-bit floats are summed as f32, so the sum cannot overflow."""
    return state._start(bucket, state._do.allreduce(bucket.buffer(), "average"))


def top_k_hook(state: TopKState, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Averages the ranks' largest gradients. Those that are sparse already go whole."""
    if bucket.buffer().is_sparse:
        return allreduce_hook(state, bucket)
    return state._start(bucket, state._exchange(bucket))
