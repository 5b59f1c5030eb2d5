"""Applying masks to float32 logits on the CPU."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from workbench.engine.jit import Array, Cells, entry, lowest, popcount

_MINUS_INFINITY = int(np.float32(-np.inf).view(np.int32))


@entry
def _select(result: Array, logits: Array, mask: Array) -> int:
    """Write the commoner outcome everywhere, and then go to each token that has the other."""
    out, values, words, width = Cells(result), Cells(logits), Cells(mask), len(logits)
    size, allowed = min(len(mask), (width + 31) // 32), 0
    for word in range(size):
        allowed += popcount(words[word])
    copied = min(width, 32 * size) if 2 * allowed > width else 0
    for token in range(copied):
        out[token] = values[token]
    for token in range(copied, width):
        out[token] = _MINUS_INFINITY
    for word in range(size):
        others = (~words[word] if copied else words[word]) & 0xFFFFFFFF
        while others:
            token = 32 * word + lowest(others)
            others &= others - 1
            if token < width:
                out[token] = _MINUS_INFINITY if copied else values[token]
    return 0


def masked(logits: NDArray[np.float32], masks: Array) -> NDArray[np.float32]:
    """A copy of rows of logits, with -inf wherever their rows of `masks` forbid.

    >>> masked(np.ones((1, 3), np.float32), np.array([[0b101]], np.int32)).tolist()
    [[1.0, -inf, 1.0]]
    """
    result = np.empty(logits.shape, np.float32)
    rows = (np.require(a, requirements=["C", "W"]).view(np.int32) for a in (result, logits, masks))
    for row in zip(*rows, strict=True):
        _select(*row)
    return result
