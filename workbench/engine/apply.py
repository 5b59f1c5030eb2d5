"""Applying masks to float32 logits on the CPU."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from workbench.engine.jit import Array, Cells, entry

_MINUS_INFINITY = int(np.float32(-np.inf).view(np.int32))


@entry
def _select(result: Array, logits: Array, mask: Array) -> int:
    out, values, words = Cells(result), Cells(logits), Cells(mask)
    whole = min(len(logits) // 32, len(mask))
    for word in range(whole):
        bits = words[word]
        for bit in range(32):
            keep = -(bits >> bit & 1)  # no branch, as masks are too irregular to predict
            out[32 * word + bit] = values[32 * word + bit] & keep | _MINUS_INFINITY & ~keep
    for token in range(32 * whole, len(logits)):
        allowed = token >> 5 < len(mask) and words[token >> 5] >> (token & 31) & 1 != 0
        out[token] = values[token] if allowed else _MINUS_INFINITY
    return 0


def masked(logits: NDArray[np.float32], masks: Array) -> NDArray[np.float32]:
    """A copy of rows of logits, with -inf wherever their rows of `masks` forbid.

    >>> masked(np.ones((1, 3), np.float32), np.array([[0b101]], np.int32)).tolist()
    [[1.0, -inf, 1.0]]
    """
    result = np.empty(logits.shape, np.float32)
    rows = (np.require(a, requirements="CW").view(np.int32) for a in (result, logits, masks))
    for row in zip(*rows, strict=True):
        _select(*row)
    return result
