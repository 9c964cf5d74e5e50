"""Groups: collectives on NumPy arrays."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.util import Finalize
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _requests, _structs
from ._calls import Calls, Request
from ._handle import Functions, Handle
from ._reasons import public, reason_for

# The package's other modules take these from here.
from ._requests import Algorithm as Algorithm
from ._requests import Array as Array
from ._requests import CallSettings as CallSettings
from ._requests import Collective as Collective
from ._requests import Reduction as Reduction
from ._requests import SparseArray as SparseArray
from ._settings import GroupSettings, fill, set_field

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_T = TypeVar("_T")
_GROUP = Functions(
    "group", _native.group_open, _native.group_close, _native.group_cancel, _native.group_error
)


@dataclasses.dataclass(frozen=True)
class GroupInfo:
    """ask_group_info in allreduce.h describes these."""

    address: str
    backend: str
    calls: int
    calls_on_hosts: int
    bytes_sent: int
    resends: int


class Group:
    """One rank's part in a group. Any error, Ctrl-C included, ends the group for every rank.

    Ranks whose arrays differ in shape or type all get an error, though one element may have any
    shape. A rank in C without `compares_shapes` leaves only types and lengths to compare. Masked
    elements are refused, as are columns of pandas, Polars and Arrow, whose nulls would be lost.

    A group that is still open is closed when its process ends. In a worker of multiprocessing, join
    the threads that use it before the worker's function returns.
    """

    def __init__(self, rank: int = 0, ranks: int = 1, **settings: Unpack[GroupSettings]) -> None:
        """Returns at once: the first call waits for the other ranks."""
        options = _structs.GroupOptions()
        options.compares_shapes = True
        set_field(options, "rank", rank)
        set_field(options, "ranks", ranks)
        if not ranks:
            raise public(ValueError("ranks is 0"))
        self.rank, self.ranks = rank, ranks
        context = fill(options, settings, GroupSettings)
        self._handle = Handle(_GROUP, options, context)
        self._calls = Calls(self._handle)
        # Unlike weakref's, this finalizer also runs when a worker of multiprocessing ends.
        self._closing = Finalize(self, self._calls.close, exitpriority=0)

    def _together(self, step: Callable[..., _T], *arguments: Any) -> _T:
        """After an error, the other ranks would wait for this one's call."""
        try:
            return step(*arguments)
        except BaseException as error:
            self.cancel(reason_for(error))
            raise

    def _array(self, given: ArrayLike) -> Array:
        return self._together(_requests.native_array, given)

    def _dense(
        self,
        collective: Collective,
        array: Array | None,
        out: Array | None,
        settings: CallSettings,
        op: Reduction = "sum",
        root: int = 0,
    ) -> Request:
        terms = self.rank, self.ranks, collective, array, out, op, root, settings
        return self._together(_requests.dense, *terms)

    def _run(self, request: Request) -> Any:
        return self._together(self._calls.run, request)

    def _start(self, request: Request) -> Future[Any]:
        return self._together(self._calls.start, request)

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
        return self._start(self._dense(collective, array, out, settings, op, root))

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
        return self._start(self._together(_requests.sparse, indices, values, length, op, settings))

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
        self._run(self._dense("allreduce", array, out, settings, op))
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
        self._run(self._dense("reduce", array, out, settings, op, root))
        return out

    def broadcast(self, array: ArrayLike, *, root: int = 0, tag: str | None = None) -> Array:
        """The root's array. The others give one of its type and shape."""
        array = self._array(array)
        out = np.empty_like(array)
        self._run(self._dense("broadcast", array, out, {"tag": tag}, root=root))
        return out

    def allgather(self, array: ArrayLike, *, tag: str | None = None) -> Array:
        """All ranks' arrays, along a new first axis."""
        array = self._array(array)
        out = np.empty((self.ranks, *array.shape), array.dtype)
        self._run(self._dense("allgather", array, out, {"tag": tag}))
        return out

    def barrier(self, *, tag: str | None = None) -> None:
        self._run(self._dense("barrier", None, None, {"tag": tag}))

    def sparse_allreduce(
        self,
        indices: ArrayLike,
        values: ArrayLike,
        length: int,
        op: Reduction = "sum",
        **settings: Unpack[CallSettings],
    ) -> SparseArray:
        """The indices that any rank gave, each with the reduction of the values given for it."""
        request = self._together(_requests.sparse, indices, values, length, op, settings)
        found: SparseArray = self._run(request)
        return found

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
