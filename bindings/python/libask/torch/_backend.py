"""The process group. PyTorch's Python and C++ call its methods by these names."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from torch import Tensor, distributed
from torch._C._distributed_c10d import Store

from .._reasons import reason_for
from .._requests import Reduction
from ._collectives import Collectives, Options
from ._gloo import Gloo
from ._launcher import Launcher, Part
from ._meeting import open_group
from ._tensors import gpu_of
from ._work import Work

if TYPE_CHECKING:  # The base's stubs have overloads that only its C++ methods offer.
    _ProcessGroup: Any
else:
    _ProcessGroup = distributed.ProcessGroup

_T = TypeVar("_T")
Tensors = list[Tensor]
_REDUCTIONS: dict[str, Reduction] = {
    "SUM": "sum",
    "AVG": "average",
    "PRODUCT": "product",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(f'the backend "ask" does not support {what}')


def _op(opts: Any) -> Reduction:
    """As C++'s methods, these take options, a bare operator, or nothing."""
    op = getattr(opts, "reduceOp", opts)
    name = "SUM" if op is None else getattr(op, "op", op).name
    return _REDUCTIONS.get(name) or _refuse(f"ReduceOp.{name}")


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


def _blocks(opts: Any) -> bool:
    """PyTorch 2.7 does not say for every collective."""
    return not getattr(opts, "asyncOp", True)


def _listed(tensors: Tensor | Tensors) -> Tensors:
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _only(items: Sequence[_T]) -> _T:
    return items[0] if len(items) == 1 else _refuse("several tensors a rank in one call")


class ProcessGroupAsk(_ProcessGroup):  # type: ignore[misc]
    """`group` is the libask.Group beneath. Its timeout cannot be changed once it is open.

    Tensors may be integers, floats, bool or complex, with any strides. An expanded tensor takes a
    result only if that repeats in the same way. A barrier ends after all earlier collectives but
    Gloo's, and a future's callbacks may wait for other collectives.

    Gloo carries send, recv and all_to_all, with its own errors and no comparison of shapes. If the
    group has a key and spans hosts, those tensors are encrypted, but not their sizes and tags.
    """

    def __init__(
        self, store: Store, rank: int, ranks: int, timeout: timedelta, options: Options
    ) -> None:
        super().__init__(rank, ranks)
        opened = open_group(store, rank, ranks, timeout, options)
        self._store, self.group = store, opened.group
        self._do, self._launcher = Collectives(rank, ranks, options), Launcher(self.group)
        try:
            self._gloo = Gloo(opened, timeout)
        except BaseException as error:
            self.group.cancel(reason_for(error))
            self.group.close()
            raise

    def _start(self, parts: Iterable[Part], result: Tensors, opts: Any, *given: Tensor) -> Work:
        gpu = gpu_of(*result, *given)
        return self._launcher.start(parts, result, gpu, blocks=_blocks(opts))

    def _start_all(self, collectives: Iterable[Iterable[Part]], result: Tensors, opts: Any) -> Work:
        return self._start(self._do.coalesced(list(collectives)), result, opts)

    def barrier(self, opts: Any = None) -> Work:
        seconds = max(opts.timeout.total_seconds(), 0) if opts else 0
        return self._launcher.start(
            self._do.barrier(), [], blocks=_blocks(opts), is_fence=True, seconds=seconds
        )

    def allreduce(self, tensors: Tensor | Tensors, opts: Any = None) -> Work:
        tensors = _listed(tensors)
        return self._start(self._do.allreduce(_only(tensors), _op(opts)), tensors, opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        op = _op(opts)
        return self._start_all((self._do.allreduce(each, op) for each in tensors), tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        return self._start(self._do.reduce(_only(tensors), _op(opts), _root(opts)), tensors, opts)

    def broadcast(self, tensors: Tensor | Tensors, opts: Any = None) -> Work:
        tensors = _listed(tensors)
        return self._start(self._do.broadcast(_only(tensors), _root(opts)), tensors, opts)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        return self._start(self._do.allgather(_only(outputs), _only(inputs)), outputs[0], opts)

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        """`outputs` has a list for each rank."""
        columns = zip(zip(*outputs, strict=True), inputs, strict=True)
        collectives = (self._do.allgather(*each) for each in columns)
        return self._start_all(collectives, [*chain(*outputs)], opts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self._start(self._do.allgather_single(output, tensor), [output], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._start_all((self._do.allgather_single(*pair) for pair in pairs), outputs, opts)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        wanted = _only(outputs) if _root(opts) == self.group.rank else None
        return self._start(self._do.allgather(wanted, _only(inputs)), wanted or [], opts, *inputs)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        if _root(opts) == self.group.rank:
            return self.all_gather_single(output, tensor, opts)
        return self._start(self._do.allgather(None, tensor), [], opts, tensor)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        shares = _only(inputs) if inputs else []
        return self._start(self._do.scatter(_only(outputs), shares, _root(opts)), outputs, opts)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        parts = self._do.reduce_scatter(_only(outputs), _only(inputs), _op(opts))
        return self._start(parts, outputs, opts)

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self._start(self._do.reduce_scatter_single(output, whole, _op(opts)), [output], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs, op = zip(outputs, inputs, strict=True), _op(opts)
        collectives = (self._do.reduce_scatter_single(*pair, op) for pair in pairs)
        return self._start_all(collectives, outputs, opts)

    def send(self, tensors: Tensors, receiver: int, tag: int) -> distributed.Work:
        return self._gloo.send(_only(tensors), receiver, tag)

    def recv(self, tensors: Tensors, sender: int, tag: int) -> distributed.Work:
        return self._gloo.recv(_only(tensors), sender, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> distributed.Work:
        return self._gloo.recv(_only(tensors), None, tag)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> distributed.Work:
        return self._gloo.all_to_all(outputs, inputs)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, got: list[int], given: list[int], opts: Any = None
    ) -> distributed.Work:
        return self._gloo.all_to_all_single(output, tensor, got, given)

    # Their names in older versions of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def set_timeout(self, timeout: timedelta) -> NoReturn:
        _refuse("changing the timeout")

    def shutdown(self) -> None:
        self._launcher.close()

    def abort(self) -> None:
        self.group.cancel("the process group was aborted")
        self._launcher.close()

    def get_group_store(self) -> Store:
        return self._store

    def getBackendName(self) -> str:
        return "ask"
