"""Groups: collectives on NumPy arrays."""

from __future__ import annotations

import ctypes
import dataclasses
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _shapes, _structs
from ._calls import Calls
from ._columns import is_arrow, is_pandas
from ._handle import Functions, Handle
from ._memory import view
from ._reasons import public, reason_for
from ._settings import GroupSettings, fill, index_in, set_field

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Array = NDArray[Any]
Collective = Literal["allreduce", "reduce", "broadcast", "allgather", "barrier"]
Reduction = Literal["sum", "product", "min", "max", "average", "and", "or", "xor"]
Algorithm = Literal["shared_buffer", "several_buffers", "tree"]
_T = TypeVar("_T")

_GROUP = Functions(
    "group", _native.group_open, _native.group_close, _native.group_cancel, _native.group_error
)
_SPARSE_ALLREDUCE = 5
_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
_TYPES = {
    name: 1 + i for i, name in enumerate([*_INTEGERS, "float16", "bfloat16", "float32", "float64"])
}


class CallSettings(TypedDict, total=False):
    tag: str | None  # Calls are matched in order among those with the same tag.
    shape: str  # In words that the ranks must agree on. Default: the array's type and shape.
    algorithm: Algorithm | None
    fixed_point: bool
    wrap: bool  # An integer sum or product that does not fit its type wraps, and is no error.
    bfloat16: bool  # NumPy has no such type, so the array's 16-bit integers stand for it.


class SparseArray(NamedTuple):
    indices: Array  # Rising.
    values: Array


@dataclasses.dataclass(frozen=True)
class GroupInfo:
    """ask_group_info in allreduce.h describes these."""

    address: str
    backend: str
    calls: int
    calls_on_hosts: int
    bytes_sent: int
    resends: int


def _check_is_array(array: object) -> None:
    if not isinstance(array, np.ndarray):
        raise public(TypeError(f"this call takes NumPy's arrays, and not a {type(array).__name__}"))
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise public(ValueError("some elements are masked: fill them first"))


def _native_array(given: ArrayLike) -> Array:
    """NumPy would drop labels, make a null a NaN, and round a list's integers beside a float."""
    if is_arrow(given) or is_pandas(given):
        name = type(given).__name__
        raise public(TypeError(f"a {name} may have labels or nulls: give its to_numpy()"))
    array = np.asanyarray(given)
    _check_is_array(array)
    if isinstance(given, list | tuple) and array.dtype.kind in "fcSU":
        exact = np.array(given, object)
        if np.any((array.astype(object) != exact) & (exact == exact)):
            raise public(ValueError(f"the items do not all fit {array.dtype}: give them one type"))
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A", "E"])


def _options_for(array: Array | None, op: Reduction | None, settings: CallSettings) -> Any:
    """With no operator, the elements are only copied."""
    if unknown := settings.keys() - CallSettings.__optional_keys__:
        raise public(TypeError(f"no setting {unknown.pop()!r}"))
    options = _structs.CallOptions(
        fixed_point=settings.get("fixed_point", False), wrap=settings.get("wrap", False)
    )
    if (tag := settings.get("tag")) is not None:
        set_field(options, "tag", tag)
    if (algorithm := settings.get("algorithm")) is not None:
        options.algorithm = 1 + index_in(Algorithm, algorithm, "algorithm")
    if "shape" in settings:
        set_field(options, "shape", _shapes.shorten(settings["shape"]))
    if array is None:
        return options
    _check_is_array(array)
    if not array.flags.c_contiguous or not array.dtype.isnative or array.dtype.hasobject:
        raise public(
            ValueError("the array must be contiguous, in native byte order, and of no objects")
        )
    if settings.get("bfloat16") and array.dtype.name not in ("int16", "uint16"):
        raise public(
            TypeError(f"bfloat16 takes an array of 16-bit integers, and not {array.dtype}")
        )
    name = "bfloat16" if settings.get("bfloat16") else array.dtype.name
    if name in _TYPES:
        options.type, options.count = _TYPES[name], array.size
    elif op is None:
        options.type, options.count = _TYPES["uint8"], array.nbytes
    else:
        raise public(TypeError(f"libask reduces integers and floats, and not {array.dtype}"))
    options.reduction = 0 if op is None else 1 + index_in(Reduction, op, "op")
    setattr(options, "in", array.ctypes.data)
    return options


class Group:
    """One rank's part in a group. Any error, Ctrl-C included, ends the group for every rank."""

    def __init__(self, rank: int = 0, ranks: int = 1, **settings: Unpack[GroupSettings]) -> None:
        """Returns at once: the first call waits for the other ranks."""
        options = _structs.GroupOptions()
        set_field(options, "rank", rank)
        set_field(options, "ranks", ranks)
        if not ranks:
            raise public(ValueError("ranks is 0"))
        self.rank, self.ranks = rank, ranks
        context = fill(options, settings, GroupSettings)
        self._handle = Handle(_GROUP, options, context)
        self._calls = Calls(self._handle)
        self._closing = weakref.finalize(self, self._calls.close)

    @contextmanager
    def _failing_together(self) -> Iterator[None]:
        """The other ranks would wait for this one's call."""
        try:
            yield
        except BaseException as error:
            self.cancel(reason_for(error))
            raise

    def _result(self, future: Future[_T]) -> _T:
        with self._failing_together():
            return future.result()

    def _array(self, given: ArrayLike) -> Array:
        with self._failing_together():
            return _native_array(given)

    def start(
        self,
        collective: Collective,
        array: Array | None = None,
        out: Array | None = None,
        *,
        op: Reduction = "sum",
        root: int = 0,
        **settings: Unpack[CallSettings],
    ) -> Future[Array | None]:
        """Begins a call on contiguous arrays, which are its own until the future gives `out`.

        `out` may be `array`. The future's callbacks run on the group's thread, so they must not
        wait for another call.
        """
        with self._failing_together():
            number = index_in(Collective, collective, "collective")
            if array is None and collective != "barrier":
                raise public(TypeError(f"{collective} needs an array"))
            options = _options_for(
                array, op if collective in ("allreduce", "reduce") else None, settings
            )
            options.collective = number
            set_field(options, "root", root)
            if array is not None and out is not None:
                size = array.size * (self.ranks if collective == "allgather" else 1)
                if (out.dtype, out.size) != (array.dtype, size):
                    raise public(
                        ValueError(
                            f"out has {out.size} {out.dtype}, and needs {size} {array.dtype}"
                        )
                    )
                if collective != "allgather" and not _shapes.fits(array.shape, out.shape):
                    raise public(
                        ValueError(f"out has the shape {out.shape}, and needs {array.shape}")
                    )
                if not out.flags.c_contiguous or not out.flags.writeable:
                    raise public(ValueError("out must be contiguous and writable"))
                if np.may_share_memory(array, out) and not self._is_in_place(
                    collective, array, out
                ):
                    raise public(ValueError("out overlaps the array, and is not the same"))
                options.out = out.ctypes.data
            if array is not None and "shape" not in settings:
                name = "bfloat16" if settings.get("bfloat16") else str(array.dtype)
                options.shape = _shapes.shorten(_shapes.describe(name, array.shape)).encode()
            return self._calls.start(options, (array, out), lambda _: out)

    def _is_in_place(self, collective: Collective, array: Array, out: Array) -> bool:
        own_part = self.rank * array.nbytes if collective == "allgather" else 0
        return bool(array.ctypes.data == out.ctypes.data + own_part)

    def start_sparse(
        self,
        indices: ArrayLike,
        values: ArrayLike,
        length: int,
        *,
        op: Reduction = "sum",
        **settings: Unpack[CallSettings],
    ) -> Future[SparseArray]:
        """Begins an allreduce of an array of `length`, given at strictly rising indices."""
        with self._failing_together():
            given, values = _native_array(indices), _native_array(values)
            if given.ndim != 1 or given.shape != values.shape:
                raise public(
                    ValueError(f"the indices are {given.shape}, and the values {values.shape}")
                )
            if given.size and (given.dtype.kind not in "iu" or int(given[0]) < 0):
                raise public(ValueError("the indices must be integers that rise, from 0"))
            places, dtype = np.require(given, np.uint64, ["C", "A"]), values.dtype
            options = _options_for(values, op, settings)
            options.collective = _SPARSE_ALLREDUCE
            options.indices, options.pairs = places.ctypes.data, len(places)
            set_field(options, "count", length)

            def copy_result(call: ctypes.c_void_p) -> SparseArray:
                found = _structs.SparseResult()
                _native.call_result(call, ctypes.byref(found))
                return SparseArray(
                    np.frombuffer(view(found.indices, 8 * found.pairs), np.int64).copy(),
                    np.frombuffer(view(found.values, dtype.itemsize * found.pairs), dtype).copy(),
                )

            return self._calls.start(options, (places, values), copy_result)

    def allreduce(
        self,
        array: ArrayLike,
        op: Reduction = "sum",
        *,
        out: Array | None = None,
        **settings: Unpack[CallSettings],
    ) -> Array:
        array = self._array(array)
        out = np.empty_like(array) if out is None else out
        self._result(self.start("allreduce", array, out, op=op, **settings))
        return out

    def reduce(
        self,
        array: ArrayLike,
        op: Reduction = "sum",
        *,
        root: int = 0,
        **settings: Unpack[CallSettings],
    ) -> Array | None:
        """Only the root gets the result."""
        array = self._array(array)
        out = np.empty_like(array) if self.rank == root else None
        return self._result(self.start("reduce", array, out, op=op, root=root, **settings))

    def broadcast(self, array: ArrayLike, *, root: int = 0, tag: str | None = None) -> Array:
        """The root's array. The others give one of its type and shape."""
        array = self._array(array)
        out = np.empty_like(array)
        self._result(self.start("broadcast", array, out, root=root, tag=tag))
        return out

    def allgather(self, array: ArrayLike, *, tag: str | None = None) -> Array:
        """All ranks' arrays, along a new first axis."""
        array = self._array(array)
        out = np.empty((self.ranks, *array.shape), array.dtype)
        self._result(self.start("allgather", array, out, tag=tag))
        return out

    def barrier(self, *, tag: str | None = None) -> None:
        self._result(self.start("barrier", tag=tag))

    def sparse_allreduce(
        self,
        indices: ArrayLike,
        values: ArrayLike,
        length: int,
        op: Reduction = "sum",
        **settings: Unpack[CallSettings],
    ) -> SparseArray:
        """The indices that any rank gave, each with the reduction of the values given for it."""
        return self._result(self.start_sparse(indices, values, length, op=op, **settings))

    def info(self) -> GroupInfo:
        info = _structs.GroupInfo(address=b"", backend=b"")
        with self._handle.use() as group:
            _native.group_describe(group, ctypes.byref(info))
            numbers = (getattr(info, field.name) for field in dataclasses.fields(GroupInfo)[2:])
            return GroupInfo(info.address.decode(), info.backend.decode(), *numbers)

    def cancel(self, reason: str = "cancelled") -> None:
        """Fails the group. The other ranks see the reason."""
        self._handle.cancel(reason)

    def close(self) -> None:
        """Waits until this rank's calls have ended, and no other rank needs it."""
        self._closing()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None:
            self.cancel(reason_for(error))
        self.close()
