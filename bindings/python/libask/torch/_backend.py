"""The process group. PyTorch's Python and C++ call its methods by these names."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from torch import Tensor, distributed
from torch._C._distributed_c10d import Store

from .._group import Reduction
from ._collectives import Collectives, Options
from ._work import Part, Work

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
    raise NotImplementedError(
        f'the backend "ask" does not support {what}: use new_group(backend="gloo") for that'
    )


def _unsupported(what: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: _refuse(what)


def _op(opts: Any) -> Reduction:
    """As C++'s methods, these take options, a bare operator, or nothing."""
    op = getattr(opts, "reduceOp", opts)
    name = "SUM" if op is None else getattr(op, "op", op).name
    return _REDUCTIONS.get(name) or _refuse(f"ReduceOp.{name}")


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


def _listed(tensors: Tensor | Tensors) -> Tensors:
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _only(items: Sequence[_T]) -> _T:
    return items[0] if len(items) == 1 else _refuse("several tensors a rank in one call")


class ProcessGroupAsk(_ProcessGroup):  # type: ignore[misc]
    """`group` is the libask.Group beneath."""

    def __init__(
        self, store: Store, rank: int, ranks: int, timeout: timedelta, options: Options
    ) -> None:
        super().__init__(rank, ranks)
        self._store, self._name, self._description = store, "", ""
        self._do = Collectives(store, rank, ranks, timeout, options)
        self.group = self._do.group

    def _start_all(self, collectives: Iterable[Iterable[Part]], result: Tensors) -> Work:
        return self._do.start(self._do.coalesced(list(collectives)), result)

    def barrier(self, opts: Any = None) -> Work:
        seconds = opts.timeout.total_seconds() if opts else 0
        return self._do.start(self._do.barrier(), [], seconds)

    def allreduce(self, tensors: Tensor | Tensors, opts: Any = None) -> Work:
        tensors = _listed(tensors)
        return self._do.start(self._do.allreduce(_only(tensors), _op(opts)), tensors)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        op = _op(opts)
        return self._start_all((self._do.allreduce(tensor, op) for tensor in tensors), tensors)

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        return self._do.start(self._do.reduce(_only(tensors), _op(opts), _root(opts)), tensors)

    def broadcast(self, tensors: Tensor | Tensors, opts: Any = None) -> Work:
        tensors = _listed(tensors)
        return self._do.start(self._do.broadcast(_only(tensors), _root(opts)), tensors)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        return self._do.start(self._do.allgather(_only(outputs), _only(inputs)), outputs[0])

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        """`outputs` has a list for each rank."""
        columns = zip(zip(*outputs, strict=True), inputs, strict=True)
        return self._start_all((self._do.allgather(*each) for each in columns), [*chain(*outputs)])

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [tensor])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._start_all((self._do.allgather_single(*pair) for pair in pairs), outputs)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        wanted = _only(outputs) if _root(opts) == self.group.rank else None
        return self._do.start(self._do.allgather(wanted, _only(inputs)), wanted or [])

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        if _root(opts) == self.group.rank:
            return self.all_gather_single(output, tensor)
        return self._do.start(self._do.allgather(None, tensor), [])

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        shares = _only(inputs) if inputs else []
        return self._do.start(self._do.scatter(_only(outputs), shares, _root(opts)), outputs)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        parts = self._do.reduce_scatter(_only(outputs), _only(inputs), _op(opts))
        return self._do.start(parts, outputs)

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [whole], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs, op = zip(outputs, inputs, strict=True), _op(opts)
        return self._start_all((self._do.reduce_scatter_single(*p, op) for p in pairs), outputs)

    # Their names before PyTorch 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    send = _unsupported("send")
    recv = recv_anysource = _unsupported("recv")
    alltoall = alltoall_base = all_to_all_single = _unsupported("all_to_all")
    monitored_barrier = _unsupported("monitored_barrier")
    _start_coalescing = _unsupported("coalescing on a device")
    split_group = _unsupported("split_group")
    set_timeout = _unsupported("changing the timeout")

    def shutdown(self) -> None:
        self.group.close()

    def abort(self) -> None:
        self.group.cancel("the process group was aborted")
        self.group.close()

    def get_group_store(self) -> Store:
        return self._store

    def getBackendName(self) -> str:
        return "ask"

    # The base keeps these two in its C++ backends, and this group has none.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def create(terms: Any, options: Options | None) -> ProcessGroupAsk:
    rank, ranks = terms.group_rank, terms.group_size
    return ProcessGroupAsk(terms.store, rank, ranks, terms.timeout, options or {})
