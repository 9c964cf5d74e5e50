"""Collectives on tensors, which the backend and the hooks share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C._distributed_c10d import Store

from .. import _shapes
from .._group import Array, CallSettings, Reduction, SparseArray
from .._reasons import public, reason_for
from .._settings import GroupSettings
from ._meeting import open_group
from ._tensors import Staged, array_of, describe
from ._work import Part, Work

_ON_BOOLS: dict[Reduction, Reduction] = {"sum": "or", "product": "and"}


class Options(GroupSettings, total=False):
    fixed_point: bool  # For dense sums and averages of floats.


def _reduction_for(dtype: torch.dtype, op: Reduction) -> Reduction:
    if (
        (dtype.is_complex and op not in ("sum", "average"))
        or (dtype.is_floating_point and dtype.itemsize == 1)
        or (dtype == torch.bool and op == "average")
    ):
        raise public(TypeError(f"libask does not support the {op} of {dtype}"))
    return _ON_BOOLS.get(op, op) if dtype == torch.bool else op


def _check_like(tensor: Tensor, model: Tensor, times: int | None = None) -> None:
    if (tensor.dtype, tensor.numel()) != (model.dtype, (times or 1) * model.numel()):
        raise public(
            ValueError(
                f"a tensor has {tensor.numel()} {tensor.dtype}, "
                f"and needs {(times or 1) * model.numel()} {model.dtype}"
            )
        )
    if times is None and not _shapes.fits(model.shape, tensor.shape):
        raise public(
            ValueError(f"a tensor is {describe(tensor)}, and needs to be {describe(model)}")
        )


def _discard(_: object) -> None:
    pass


class Collectives:
    """Each collective yields its parts, and starts them as start() draws them."""

    def __init__(
        self, store: Store, rank: int, ranks: int, timeout: timedelta, options: Options
    ) -> None:
        settings: Any = {**options, "timeout": options.get("timeout") or timeout.total_seconds()}
        self._fixed_point = settings.pop("fixed_point", False)
        self.group = open_group(store, rank, ranks, settings)

    def start(self, parts: Iterable[Part], result: object, seconds: float = 0) -> Work:
        try:
            return Work(self.group, list(parts), result, seconds)
        except BaseException as error:
            self.group.cancel(reason_for(error))  # The other ranks would wait for this one's call.
            raise

    def _reducing(self, staged: Staged, op: Reduction) -> CallSettings:
        is_float = staged.settings["bfloat16"] or staged.array.dtype.kind == "f"
        fixed_point = self._fixed_point and is_float and op in ("sum", "average")
        return {**staged.settings, "fixed_point": fixed_point, "wrap": True}

    def _check_one_for_each_rank(self, tensors: Sequence[Tensor]) -> None:
        if len(tensors) != self.group.ranks:
            raise public(
                ValueError(f"the list has {len(tensors)} tensors for {self.group.ranks} ranks")
            )

    def _agree(self, shape: str) -> Part:
        """For what no single call shows. The next call does not wait for it."""
        return Part(self.group.start("barrier", shape=shape), _discard)

    def coalesced(self, collectives: Sequence[Iterable[Part]]) -> Iterator[Part]:
        """A rank with fewer would otherwise meet the others' last ones with its next call."""
        if len(collectives) != 1:
            yield self._agree(f"{len(collectives)} tensors")
        for parts in collectives:
            yield from parts

    def barrier(self) -> Iterator[Part]:
        yield Part(self.group.start("barrier"), _discard)

    def allreduce(self, tensor: Tensor, op: Reduction) -> Iterator[Part]:
        yield (self._sparse_allreduce if tensor.is_sparse else self._allreduce)(tensor, op)

    def _allreduce(self, tensor: Tensor, op: Reduction) -> Part:
        own, op = Staged(tensor), _reduction_for(tensor.dtype, op)
        call = self.group.start("allreduce", own.array, own.array, op=op, **self._reducing(own, op))
        return Part(call, lambda _: own.write_back())

    def _sparse_allreduce(self, tensor: Tensor, op: Reduction) -> Part:
        """An entry with dense dimensions travels as a run of elements."""
        if op not in ("sum", "average"):
            raise public(TypeError(f"libask does not support the {op} of sparse tensors"))
        given = tensor.detach().coalesce().cpu()
        outer, inner = given.shape[: given.sparse_dim()], given.shape[given.sparse_dim() :]
        run = math.prod(inner) * (2 if given.is_complex() else 1)
        strides = np.array([math.prod(outer[i + 1 :]) for i in range(len(outer))], np.int64)
        values = Staged(given.values())

        def elements_of(entries: Array) -> Array:
            return (entries[:, None] * run + np.arange(run)).ravel()

        def deliver(found: SparseArray) -> None:
            entries = found.indices[::run] // run if run else found.indices
            indices = entries // strides[:, None] % np.array(outer, np.int64)[:, None]
            with torch.inference_mode(tensor.is_inference()), torch.no_grad():
                sums = torch.empty((len(entries), *inner), dtype=given.dtype, device="cpu")
                array_of(sums)[:] = found.values
                whole = torch.sparse_coo_tensor(
                    torch.from_numpy(indices),
                    sums,
                    given.shape,
                    device=tensor.device,
                    is_coalesced=True,
                    check_invariants=False,
                )
                tensor.copy_(whole)
            if tensor.is_cuda:
                torch.cuda.current_stream(tensor.device).synchronize()

        call = self.group.start_sparse(
            elements_of(strides @ given.indices().numpy()),
            values.array,
            math.prod(outer) * run,
            op=_reduction_for(given.dtype, op),
            wrap=True,
            bfloat16=values.settings["bfloat16"],
            shape=f"{describe(given)} with {len(outer)} sparse dimensions",
        )
        return Part(call, deliver)

    def reduce(self, tensor: Tensor, op: Reduction, root: int) -> Iterator[Part]:
        own, op = Staged(tensor), _reduction_for(tensor.dtype, op)
        out = own.array if root == self.group.rank else None
        call = self.group.start(
            "reduce", own.array, out, op=op, root=root, **self._reducing(own, op)
        )
        yield Part(call, _discard if out is None else lambda _: own.write_back())

    def reduce_scatter(
        self, output: Tensor, inputs: Sequence[Tensor], op: Reduction, shape: str = ""
    ) -> Iterator[Part]:
        """One reduction to each rank, so that none receives more than its share."""
        self._check_one_for_each_rank(inputs)
        _check_like(output, inputs[self.group.rank])
        if any(tensor.dtype != output.dtype for tensor in inputs):
            raise public(TypeError(f"the list has tensors that are not {output.dtype}"))
        target, op = Staged(output, read=False), _reduction_for(output.dtype, op)
        arrays = [Staged(tensor).array for tensor in inputs]
        arrays = [a.copy() if np.may_share_memory(a, target.array) else a for a in arrays]
        for root, array in enumerate(arrays):
            out = target.array if root == self.group.rank else None
            settings = self._reducing(target, op)
            settings["shape"] = shape or describe(inputs[root])
            call = self.group.start("reduce", array, out, op=op, root=root, **settings)
            yield Part(call, _discard if out is None else lambda _: target.write_back())

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, op: Reduction) -> Iterator[Part]:
        _check_like(whole, output, self.group.ranks)
        shares = whole.detach().reshape(self.group.ranks, output.numel())
        yield from self.reduce_scatter(
            output, shares.unbind(), op, f"{describe(whole)} into {describe(output)}"
        )

    def broadcast(self, tensor: Tensor, root: int) -> Iterator[Part]:
        is_root = root == self.group.rank
        own = Staged(tensor, read=is_root)
        call = self.group.start("broadcast", own.array, own.array, root=root, **own.settings)
        yield Part(call, _discard if is_root else lambda _: own.write_back())

    def allgather_single(self, output: Tensor, tensor: Tensor) -> Iterator[Part]:
        _check_like(output, tensor, self.group.ranks)
        own, target = Staged(tensor), Staged(output, read=False)
        array = own.array.copy() if np.may_share_memory(own.array, target.array) else own.array
        call = self.group.start("allgather", array, target.array, **own.settings)
        yield Part(call, lambda _: target.write_back())

    def allgather(self, outputs: Sequence[Tensor] | None, tensor: Tensor) -> Iterator[Part]:
        """Without outputs, this rank only gives."""
        if outputs is not None:
            self._check_one_for_each_rank(outputs)
        for output in outputs or ():
            _check_like(output, tensor)
        own = Staged(tensor)
        targets = [Staged(output, read=False) for output in outputs or ()]
        rows = np.empty((self.group.ranks, own.array.size), own.array.dtype)

        def deliver(_: object) -> None:
            for target, row in zip(targets, rows, strict=False):
                target.array[:] = row
                target.write_back()

        yield Part(self.group.start("allgather", own.array, rows, **own.settings), deliver)

    def scatter(self, output: Tensor, inputs: Sequence[Tensor], root: int) -> Iterator[Part]:
        """A broadcast of all shares."""
        target = Staged(output, read=False)
        rows = np.empty((self.group.ranks, target.array.size), target.array.dtype)
        if root == self.group.rank:
            self._check_one_for_each_rank(inputs)
            for row, tensor in zip(rows, inputs, strict=True):
                _check_like(tensor, output)
                row[:] = Staged(tensor).array

        def deliver(_: object) -> None:
            target.array[:] = rows[self.group.rank]
            target.write_back()

        flat = rows.ravel()
        call = self.group.start("broadcast", flat, flat, root=root, **target.settings)
        yield Part(call, deliver)
