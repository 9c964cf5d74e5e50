"""Collectives on tensors, which the backend and the hooks share."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .. import _requests, _shapes
from .._calls import Request
from .._reasons import public
from .._requests import Array, CallSettings, Reduction, SparseArray
from .._settings import GroupSettings
from ._cuda import on_stream
from ._launcher import Part
from ._tensors import Staged, array_of, describe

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


def _apart(array: Array, out: Array) -> Array:
    return array.copy() if np.may_share_memory(array, out) else array


def _in_pieces(
    own: Staged, request_for: Callable[[Array], Request], gets_result: bool = True
) -> Iterator[Part]:
    """While one piece travels, the next comes from the GPU, and the last goes back to it."""

    def part_for(piece: slice) -> Part:
        return Part(
            lambda: request_for(own.arrived(piece)),
            lambda _: own.write_back(piece) if gets_result else None,
        )

    return map(part_for, own.pieces)


class Collectives:
    """Each collective checks and stages its tensors as its parts are drawn."""

    def __init__(self, rank: int, ranks: int, options: Options) -> None:
        self._rank, self._ranks = rank, ranks
        self._fixed_point = options.get("fixed_point", False)
        self._request = partial(_requests.dense, rank, ranks)

    def _reducing(self, staged: Staged, op: Reduction) -> CallSettings:
        is_float = staged.settings["bfloat16"] or staged.array.dtype.kind == "f"
        fixed_point = self._fixed_point and is_float and op in ("sum", "average")
        return {**staged.settings, "fixed_point": fixed_point, "wrap": True}

    def _check_one_for_each_rank(self, tensors: Sequence[Tensor]) -> None:
        if len(tensors) != self._ranks:
            raise public(ValueError(f"the list has {len(tensors)} tensors for {self._ranks} ranks"))

    def barrier(self, shape: str | None = None) -> Iterator[Part]:
        """A shape is for what no single call shows. The next call does not wait for it."""
        settings: CallSettings = {"shape": shape} if shape else {}
        yield Part(lambda: self._request("barrier", None, None, "sum", 0, settings))

    def coalesced(self, collectives: Sequence[Iterable[Part]]) -> Iterator[Part]:
        """A rank with fewer would otherwise meet the others' last ones with its next call."""
        if len(collectives) != 1:
            yield from self.barrier(f"{len(collectives)} tensors")
        for parts in collectives:
            yield from parts

    def allreduce(self, tensor: Tensor, op: Reduction) -> Iterator[Part]:
        if tensor.is_sparse:
            yield self._sparse_allreduce(tensor, op)
            return
        own, op = Staged(tensor, wait=False), _reduction_for(tensor.dtype, op)
        settings = self._reducing(own, op)
        yield from _in_pieces(own, lambda a: self._request("allreduce", a, a, op, 0, settings))

    def _sparse_allreduce(self, tensor: Tensor, op: Reduction) -> Part:
        """An entry with dense dimensions travels as a run of elements."""
        if op not in ("sum", "average"):
            raise public(TypeError(f"libask does not support the {op} of sparse tensors"))
        given = tensor.detach().coalesce().cpu()
        outer, inner = given.shape[: given.sparse_dim()], given.shape[given.sparse_dim() :]
        run = math.prod(inner) * (2 if given.is_complex() else 1)
        strides = np.array([math.prod(outer[i + 1 :]) for i in range(len(outer))], np.int64)
        values = Staged(given.values())
        stream = torch.cuda.current_stream(tensor.device) if tensor.is_cuda else None

        def elements_of(entries: Array) -> Array:
            return (entries[:, None] * run + np.arange(run)).ravel()

        def deliver(found: SparseArray) -> None:
            entries = found.indices[::run] // run if run else found.indices
            indices = entries // strides[:, None] % np.array(outer, np.int64)[:, None]
            with (
                torch.inference_mode(tensor.is_inference()),
                torch.no_grad(),
                on_stream(stream) if stream else nullcontext(),
            ):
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
                if stream:
                    stream.synchronize()

        request = _requests.sparse(
            elements_of(strides @ given.indices().numpy()),
            values.array,
            math.prod(outer) * run,
            _reduction_for(given.dtype, op),
            {
                "wrap": True,
                "bfloat16": values.settings["bfloat16"],
                "shape": f"{describe(given)} with {len(outer)} sparse dimensions",
            },
        )
        return Part(lambda: request, deliver)

    def reduce(self, tensor: Tensor, op: Reduction, root: int) -> Iterator[Part]:
        own, op = Staged(tensor, wait=False), _reduction_for(tensor.dtype, op)
        settings, is_root = self._reducing(own, op), root == self._rank

        def request_for(piece: Array) -> Request:
            return self._request("reduce", piece, piece if is_root else None, op, root, settings)

        yield from _in_pieces(own, request_for, is_root)

    def reduce_scatter(
        self, output: Tensor, inputs: Sequence[Tensor], op: Reduction, shape: str = ""
    ) -> Iterator[Part]:
        """One reduction to each rank, so that none receives more than its share."""
        self._check_one_for_each_rank(inputs)
        _check_like(output, inputs[self._rank])
        if any(tensor.dtype != output.dtype for tensor in inputs):
            raise public(TypeError(f"the list has tensors that are not {output.dtype}"))
        target, op = Staged(output, read=False), _reduction_for(output.dtype, op)

        def part_for(root: int) -> Part:
            share = Staged(inputs[root], wait=False)
            array = _apart(share.array, target.array)
            out = target.array if root == self._rank else None
            settings = self._reducing(target, op)
            settings["shape"] = shape or describe(inputs[root])

            def prepare() -> Request:
                share.arrived()
                return self._request("reduce", array, out, op, root, settings)

            return Part(prepare, lambda _: None if out is None else target.write_back())

        yield from map(part_for, range(self._ranks))

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, op: Reduction) -> Iterator[Part]:
        _check_like(whole, output, self._ranks)
        shares = whole.detach().reshape(self._ranks, output.numel())
        yield from self.reduce_scatter(
            output, shares.unbind(), op, f"{describe(whole)} into {describe(output)}"
        )

    def _broadcast(self, array: Array, root: int, settings: CallSettings) -> Request:
        return self._request("broadcast", array, array, "sum", root, settings)

    def broadcast(self, tensor: Tensor, root: int) -> Iterator[Part]:
        is_root = root == self._rank
        own = Staged(tensor, read=is_root, wait=False)
        yield from _in_pieces(own, lambda a: self._broadcast(a, root, own.settings), not is_root)

    def _allgather(self, own: Staged, out: Array) -> Request:
        return self._request("allgather", _apart(own.arrived(), out), out, "sum", 0, own.settings)

    def allgather_single(self, output: Tensor, tensor: Tensor) -> Iterator[Part]:
        _check_like(output, tensor, self._ranks)
        own, target = Staged(tensor, wait=False), Staged(output, read=False)
        yield Part(lambda: self._allgather(own, target.array), lambda _: target.write_back())

    def allgather(self, outputs: Sequence[Tensor] | None, tensor: Tensor) -> Iterator[Part]:
        """Without outputs, this rank only gives."""
        if outputs is not None:
            self._check_one_for_each_rank(outputs)
        for output in outputs or ():
            _check_like(output, tensor)
        own = Staged(tensor, wait=False)
        targets = [Staged(output, read=False) for output in outputs or ()]
        rows = np.empty((self._ranks, own.array.size), own.array.dtype)

        def deliver(_: object) -> None:
            for target, row in zip(targets, rows, strict=False):
                target.array[:] = row
                target.write_back()

        yield Part(lambda: self._allgather(own, rows), deliver)

    def scatter(self, output: Tensor, inputs: Sequence[Tensor], root: int) -> Iterator[Part]:
        """A broadcast of all shares."""
        if root == self._rank:
            self._check_one_for_each_rank(inputs)
        for tensor in inputs:
            _check_like(tensor, output)
        shares = [Staged(tensor, wait=False) for tensor in inputs]
        target = Staged(output, read=False)
        rows = np.empty((self._ranks, target.array.size), target.array.dtype)

        def prepare() -> Request:
            for row, share in zip(rows, shares, strict=False):
                row[:] = share.arrived()
            return self._broadcast(rows.ravel(), root, target.settings)

        def deliver(_: object) -> None:
            target.array[:] = rows[self._rank]
            target.write_back()

        yield Part(prepare, deliver)
