"""An int32 array in which kernels allocate."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from workbench.engine.jit import Array
from workbench.engine.kernels import layout as L

_REGIONS = 32  # shares of the array; the last eight are scratch


def create(size: int, contents: Array) -> Array:
    """An arena of `size` cells, a power of two, that starts with `contents` and its header."""
    cells = np.empty(size, np.int32)
    cells[: len(contents)] = contents
    region = size // _REGIONS
    limit = size - 8 * region
    # Items get most: BUCKETS is one region, ITEMS four, STACK two and DOUBTS one.
    header = (len(contents), limit, region, limit, limit + region, size - 3 * region, size - region)
    write(cells, L.TOP, header)
    return cells


def size_for(cells: int, smallest: int) -> int:
    """The size of an arena that has room for `cells` and as many again."""
    return max(smallest, 1 << (3 * cells).bit_length())


def write(cells: Array, at: int, values: Sequence[int]) -> None:
    struct.pack_into(f"{len(values)}i", cells.data, 4 * at, *values)
