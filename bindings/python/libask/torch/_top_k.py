"""Finds an array's largest magnitudes without sorting or copying it."""

import numpy as np

from .._group import Array

# A prime stride meets every column of a layer. The margin makes a second pass rare.
_STRIDE, _MARGIN, _SPARE_SAMPLES = 61, 1.25, 16
_BLOCK = 2**16  # Its temporaries stay in the cache.


def _above(array: Array, threshold: float) -> Array:
    blocks = range(0, len(array), _BLOCK)
    # Negated, so that a NaN is above all.
    found = [i + np.flatnonzero(~(np.abs(array[i : i + _BLOCK]) <= threshold)) for i in blocks]
    return np.concatenate(found) if found else np.empty(0, np.intp)


def largest(array: Array, count: int) -> Array:
    """The rising indices of the `count` largest magnitudes, leaving out zeros. NaN is largest."""
    sample = np.abs(array[::_STRIDE])
    place = len(sample) - int(count / _STRIDE * _MARGIN) - _SPARE_SAMPLES
    threshold = np.partition(sample, place)[place] if place > 0 else 0
    candidates = _above(array, threshold)
    if len(candidates) < count and threshold:
        candidates = _above(array, 0)
    if len(candidates) <= count:
        return candidates
    chosen = np.argpartition(np.abs(array[candidates]), -count)[-count:]
    return candidates[np.sort(chosen)]
