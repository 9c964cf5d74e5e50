"""DistributedDataParallel's communication hooks. It refuses annotations that are strings."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch import Tensor, distributed
from torch._C._distributed_c10d import GradBucket, PrefixStore
from torch.distributed.constants import default_pg_timeout
from torch.distributed.distributed_c10d import _get_process_group_store

from .. import _requests
from .._calls import Request
from ._collectives import Collectives, Options
from ._launcher import Launcher, Part
from ._meeting import open_group
from ._residuals import Residuals
from ._tensors import Staged, describe, gpu_of
from ._top_k import take_largest

if TYPE_CHECKING:
    from typing_extensions import Unpack


class HookState:
    """Opens `group`, a libask.Group of the process group's ranks. They all make it together.

    Each model needs its own. `options` are those of pg_options, and close() leaves the group.
    """

    def __init__(
        self, process_group: distributed.ProcessGroup | None = None, **options: "Unpack[Options]"
    ) -> None:
        peers = process_group or distributed.group.WORLD
        if not isinstance(peers, distributed.ProcessGroup):
            raise ValueError("a hook needs a process group that this rank is in")
        store = PrefixStore("hook", _get_process_group_store(peers))
        rank, ranks = peers.rank(), peers.size()
        self.group = open_group(store, rank, ranks, default_pg_timeout, options).group
        self._do, self._launcher = Collectives(rank, ranks, options), Launcher(self.group)
        self._compared: set[int] = set()

    def _start(self, bucket: GradBucket, parts: Iterable[Part]) -> torch.futures.Future[Tensor]:
        """A bucket is flat, so the ranks compare its parameters when they first meet it."""
        if bucket.index() not in self._compared:
            self._compared.add(bucket.index())
            parts = chain(self._do.barrier(", ".join(map(describe, bucket.parameters()))), parts)
        gradients = bucket.buffer()
        return self._launcher.start(parts, gradients, gpu_of(gradients)).get_future()

    def close(self) -> None:
        self._launcher.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a hook's state holds a connection: save a TopKState's state_dict()")


class TopKState(HookState):
    """Each rank sends the largest `ratio` of a gradient, and adds the rest to the next one.

    That residual is in host memory, so a CUDA bucket is copied whole. It is dropped when its
    gradient is not finite, so that a loss scaler recovers.
    """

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
        self._residuals = Residuals()
        # Each rank's own, or torch.distributed.checkpoint would keep one rank's for all.
        self._key = f"rank {self.group.rank} of {self.group.ranks}"

    def state_dict(self) -> dict[str, Any]:
        """A copy of what this rank has not yet sent. The ranks' dicts may be merged into one.

        Load it with the same number of ranks, and the same settings of DistributedDataParallel.
        """
        return {self._key: self._residuals.save()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._key not in state:
            raise ValueError(f"this is {self._key}, and the residuals are of {', '.join(state)}")
        self._residuals.load(state[self._key])

    def _exchange(self, bucket: GradBucket) -> Iterator[Part]:
        own = Staged(bucket.buffer(), wait=False)
        # NumPy lacks one 16-bit type, and is slow on the other.
        is_narrow = own.array.itemsize < 4
        wide = Staged(torch.empty_like(own.host, dtype=torch.float32)) if is_narrow else own
        residuals = self._residuals.of(bucket, wide.array.dtype)

        def prepare() -> Request:
            own.arrived()
            if is_narrow:
                wide.host.copy_(own.host)
            indices, values = take_largest(wide.array, residuals, self.ratio)
            return _requests.sparse(indices, values, len(wide.array), "average", {})

        def deliver(found: _requests.SparseArray) -> None:
            wide.array[found.indices] = found.values
            if is_narrow:
                own.host.copy_(wide.host)
            own.write_back()

        yield Part(prepare, deliver)


def allreduce_hook(state: HookState, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Averages the gradients. 16-bit floats are summed as f32, so the sum cannot overflow."""
    return state._start(bucket, state._do.allreduce(bucket.buffer(), "average"))


def top_k_hook(state: TopKState, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Averages the ranks' largest gradients. Those that are sparse already go whole."""
    if bucket.buffer().is_sparse:
        return allreduce_hook(state, bucket)
    return state._start(bucket, state._exchange(bucket))
