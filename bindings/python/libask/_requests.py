"""Checks the arguments of a group's call, and puts them into the library's terms."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import Any, Literal, NamedTuple, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _shapes, _structs
from ._calls import Request
from ._columns import is_arrow, is_pandas
from ._memory import view
from ._reasons import public
from ._settings import index_in, set_field
from ._structs import CallOptions

Array = NDArray[Any]
Collective = Literal["allreduce", "reduce", "broadcast", "allgather", "barrier"]
Reduction = Literal["sum", "product", "min", "max", "average", "and", "or", "xor"]
Algorithm = Literal["shared_buffer", "several_buffers", "tree"]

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


def _check_is_array(array: object) -> None:
    if not isinstance(array, np.ndarray):
        raise public(TypeError(f"this call takes NumPy's arrays, and not a {type(array).__name__}"))
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise public(ValueError("some elements are masked: fill them first"))


def native_array(given: ArrayLike) -> Array:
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


def _options_for(
    dtype: np.dtype[Any] | None, size: int, op: Reduction | None, settings: CallSettings
) -> CallOptions:
    """With no operator, the elements are only copied."""
    if unknown := settings.keys() - CallSettings.__optional_keys__:
        raise public(TypeError(f"no setting {unknown.pop()!r}"))
    options = CallOptions(
        fixed_point=settings.get("fixed_point", False), wrap=settings.get("wrap", False)
    )
    if (tag := settings.get("tag")) is not None:
        set_field(options, "tag", tag)
    if (algorithm := settings.get("algorithm")) is not None:
        options.algorithm = 1 + index_in(Algorithm, algorithm, "algorithm")
    if "shape" in settings:
        set_field(options, "shape", _shapes.shorten(settings["shape"]))
    if dtype is None:
        return options
    if not dtype.isnative or dtype.hasobject:
        raise public(ValueError("the array must be in native byte order, and of no objects"))
    if settings.get("bfloat16") and dtype.name not in ("int16", "uint16"):
        raise public(TypeError(f"bfloat16 takes an array of 16-bit integers, and not {dtype}"))
    name = "bfloat16" if settings.get("bfloat16") else dtype.name
    if name in _TYPES:
        options.type, options.count = _TYPES[name], size
    elif op is None:
        options.type, options.count = _TYPES["uint8"], size * dtype.itemsize
    else:
        raise public(TypeError(f"libask reduces integers and floats, and not {dtype}"))
    options.reduction = 0 if op is None else 1 + index_in(Reduction, op, "op")
    return options


# A program makes the same few calls over and over, and this costs more than a small call does.
@functools.lru_cache(1024, typed=True)
def _dense_options(
    collective: Collective,
    dtype: np.dtype[Any] | None,
    lengths: tuple[int, ...],
    op: Reduction,
    root: int,
    /,
    **given: Any,
) -> CallOptions:
    """All but the buffers."""
    number, settings = index_in(Collective, collective, "collective"), cast(CallSettings, given)
    if dtype is None and collective != "barrier":
        raise public(TypeError(f"{collective} needs an array"))
    if dtype is not None and "shape" not in settings:
        name = "bfloat16" if settings.get("bfloat16") else str(dtype)
        settings["shape"] = _shapes.describe(name, lengths)
    reduces = collective in ("allreduce", "reduce")
    options = _options_for(dtype, math.prod(lengths), op if reduces else None, settings)
    options.collective = number
    set_field(options, "root", root)
    return options


def _address_of(array: Array) -> int:
    _check_is_array(array)
    if not array.flags.c_contiguous:
        raise public(ValueError("the array must be contiguous"))
    return array.ctypes.data


def _address_of_out(out: Array, array: Array, parts: int, own_part: int) -> int:
    if (out.dtype, out.size) != (array.dtype, size := parts * array.size):
        raise public(ValueError(f"out has {out.size} {out.dtype}, and needs {size} {array.dtype}"))
    if not out.flags.c_contiguous or not out.flags.writeable:
        raise public(ValueError("out must be contiguous and writable"))
    address = out.ctypes.data
    if (
        out is not array
        and np.may_share_memory(array, out)
        and array.ctypes.data != address + own_part * array.nbytes
    ):
        raise public(ValueError("out overlaps the array, and is not the same"))
    return address


def dense(
    rank: int,
    ranks: int,
    collective: Collective,
    array: Array | None,
    out: Array | None,
    op: Reduction,
    root: int,
    settings: CallSettings,
) -> Request:
    if array is None:
        options = _dense_options(collective, None, (), op, root, **settings)
        return Request(options, None, lambda _: out)
    address = _address_of(array)
    shared = _dense_options(collective, array.dtype, array.shape, op, root, **settings)
    options = CallOptions.from_buffer_copy(shared)
    setattr(options, "in", address)
    if out is not None and collective == "allgather":
        options.out = _address_of_out(out, array, ranks, rank)
    elif out is not None:
        options.out = _address_of_out(out, array, 1, 0)
        if not _shapes.fits(array.shape, out.shape):
            raise public(ValueError(f"out has the shape {out.shape}, and needs {array.shape}"))
    return Request(options, (shared, array, out), lambda _: out)


def sparse(
    indices: ArrayLike, values: ArrayLike, length: int, op: Reduction, settings: CallSettings
) -> Request:
    given, values = native_array(indices), native_array(values)
    if given.ndim != 1 or given.shape != values.shape:
        raise public(ValueError(f"the indices are {given.shape}, and the values {values.shape}"))
    if given.size and (given.dtype.kind not in "iu" or int(given[0]) < 0):
        raise public(ValueError("the indices must be integers that rise, from 0"))
    places, dtype = np.require(given, np.uint64, ["C", "A"]), values.dtype
    options = _options_for(dtype, values.size, op, settings)
    options.collective = _SPARSE_ALLREDUCE
    options.indices, options.pairs = places.ctypes.data, len(places)
    setattr(options, "in", values.ctypes.data)
    set_field(options, "count", length)

    def copy_result(call: ctypes.c_void_p) -> SparseArray:
        found = _structs.SparseResult()
        _native.call_result(call, ctypes.byref(found))
        return SparseArray(
            np.frombuffer(view(found.indices, 8 * found.pairs), np.int64).copy(),
            np.frombuffer(view(found.values, dtype.itemsize * found.pairs), dtype).copy(),
        )

    return Request(options, (places, values), copy_result)
