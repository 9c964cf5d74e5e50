"""With no peer to agree with, a column that has one dictionary can be aggregated by its indices."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# Arrow can do little with a dictionary of views, which is what Polars exports.
_WIDE_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def _address_of(array: Any) -> object:
    return array.offset, len(array), *(getattr(each, "address", 0) for each in array.buffers())


def _only_dictionary(column: Any) -> Any | None:
    """None unless each index stands for one value of its own."""
    chunks = [chunk.dictionary for chunk in column.chunks]
    first, *others = {_address_of(each): each for each in chunks}.values() or [None]
    if first is None or not all(map(first.equals, others)):
        return None
    if len(first) > len(column) or first.null_count or pa.types.is_floating(first.type):
        return None
    try:
        first = first.cast(_WIDE_VIEWS.get(first.type, first.type))
        return first if len(pc.unique(first)) == len(first) else None
    except pa.ArrowNotImplementedError:
        return None


def by_indices(table: Any, uses: dict[str, set[str | None]]) -> tuple[Any, dict[str, Any]]:
    """`uses` has each column's functions, with None for a key. Also returns the dictionaries."""
    found = {}
    for i, field in enumerate(table.schema):
        if not pa.types.is_dictionary(field.type):
            continue
        allowed = {None, "count", "min", "max"} if field.type.ordered else {None, "count"}
        fits = uses.get(field.name, set()) <= allowed
        if fits and (dictionary := _only_dictionary(table[i])) is not None:
            found[field.name] = dictionary
            indices = pa.chunked_array([chunk.indices for chunk in table[i].chunks])
            table = table.set_column(i, field.name, indices)
    return table, found
