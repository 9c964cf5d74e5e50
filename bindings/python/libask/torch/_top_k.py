"""Finds an array's largest magnitudes without sorting or copying it."""

import math

import numpy as np

from .._requests import Array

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


def take_largest(gradients: Array, residuals: list[Array], ratio: float) -> tuple[Array, Array]:
    """Moves the gradients into their residuals, and takes the largest indices and values of each.

    Each on its own, so that the result does not depend on how DDP has filled its buckets.
    """
    indices, values, start = [], [], 0
    for residual in residuals:
        with np.errstate(invalid="ignore", over="ignore"):
            residual += gradients[start : start + len(residual)]
        chosen = largest(residual, math.ceil(ratio * len(residual)))
        indices.append(start + chosen)
        values.append(residual[chosen])
        # A loss scaler skips such a step, and what overflowed must not spoil the later ones.
        residual[chosen if np.isfinite(values[-1]).all() else slice(None)] = 0
        start += len(residual)
    gradients.fill(0)
    return np.concatenate(indices), np.concatenate(values)
