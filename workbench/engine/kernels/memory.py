"""Allocation, interning, sorting and bitmaps."""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel, popcount
from workbench.engine.kernels import layout as L


@kernel
def reserve(m: Cells, size: int) -> int:
    """The address of `size` free cells, which stay free until TOP is moved past them."""
    if m[L.TOP] + size > m[L.LIMIT]:
        raise L.Full
    return m[L.TOP]


@kernel
def clear(m: Cells, at: int, size: int) -> None:
    for i in range(size):
        m[at + i] = 0


@kernel
def allocate(m: Cells, size: int) -> int:
    at = reserve(m, size)
    m[L.TOP] = at + size
    clear(m, at, size)
    return at


@kernel
def copy(target: Cells, at: int, source: Cells, start: int, size: int) -> None:
    for i in range(size):
        target[at + i] = source[start + i]


@kernel
def unite(target: Cells, at: int, source: Cells, start: int, size: int) -> None:
    for i in range(size):
        target[at + i] |= source[start + i]


@kernel
def intern(m: Cells, key: int) -> int:
    """The address of the stored key equal to the one just written above TOP.

    If there is none, this one is kept, along with the fields between TOP and it.
    """
    length = m[key + 1]
    code = 0
    for i in range(length):
        code = (code * 1000003 + m[key + i]) & 0x7FFFFFFFFF
    code = ((code ^ (code >> 20)) & 0x7FFFFFFF) * 0x2545F491 >> 28 & 0x7FFFFFFF
    table, last = m[L.TABLE], m[L.TABLE_SIZE] - 1
    slot = code & last
    while m[table + 2 * slot] != 0:
        known = m[table + 2 * slot]
        if m[table + 2 * slot + 1] == code:
            i = 0
            while i < length and m[known + i] == m[key + i]:
                i += 1
            if i == length:
                return known
        slot = (slot + 1) & last
    crowded = 2 * m[L.TABLE_USED] > last
    reserve(m, key + length - m[L.TOP] + (8 * (last + 1) if crowded else 0))
    m[L.TOP] = key + length
    m[table + 2 * slot] = key
    m[table + 2 * slot + 1] = code
    m[L.TABLE_USED] += 1
    if crowded:
        rehash(m, 4 * (last + 1))
    return key


@kernel
def rehash(m: Cells, size: int) -> None:
    table = allocate(m, 2 * size)
    for old in range(m[L.TABLE], m[L.TABLE] + 2 * m[L.TABLE_SIZE], 2):
        if m[old] != 0:
            slot = m[old + 1] & (size - 1)
            while m[table + 2 * slot] != 0:
                slot = (slot + 1) & (size - 1)
            copy(m, table + 2 * slot, m, old, 2)
    m[L.TABLE] = table
    m[L.TABLE_SIZE] = size


@kernel
def put_row(m: Cells, at: int, a: int, b: int, c: int, d: int) -> None:
    m[at], m[at + 1], m[at + 2], m[at + 3] = a, b, c, d


@kernel
def row_order(m: Cells, at: int, a: int, b: int, c: int, d: int) -> int:
    """Negative, zero or positive, as the row at `at` sorts before, with or after (a, b, c, d)."""
    return m[at] - a or m[at + 1] - b or m[at + 2] - c or m[at + 3] - d


@kernel
def sort_rows(m: Cells, start: int, end: int) -> int:
    """Shell-sort the rows from `start` to `end`, drop repeats, and return the new end."""
    gap = L.ROW
    while gap * 9 < end - start:
        gap = gap * 3 + L.ROW
    while gap >= L.ROW:
        for row in range(start + gap, end, L.ROW):
            a, b, c, d = m[row], m[row + 1], m[row + 2], m[row + 3]
            at = row
            while at - gap >= start and row_order(m, at - gap, a, b, c, d) > 0:
                copy(m, at, m, at - gap, L.ROW)
                at -= gap
            put_row(m, at, a, b, c, d)
        gap = (gap - L.ROW) // 3
    kept = min(start + L.ROW, end)
    for row in range(kept, end, L.ROW):
        a, b, c, d = m[row], m[row + 1], m[row + 2], m[row + 3]
        if row_order(m, kept - L.ROW, a, b, c, d) != 0:
            put_row(m, kept, a, b, c, d)
            kept += L.ROW
    return kept


@kernel
def has_bit(m: Cells, bitmap: int, bit: int) -> bool:
    return (m[bitmap + (bit >> 5)] >> (bit & 31)) & 1 != 0


@kernel
def set_bit(m: Cells, bitmap: int, bit: int) -> None:
    m[bitmap + (bit >> 5)] |= 1 << (bit & 31)


@kernel
def clear_bit(m: Cells, bitmap: int, bit: int) -> None:
    m[bitmap + (bit >> 5)] &= ~(1 << (bit & 31))


@kernel
def fill_ranks(m: Cells, bitmap: int) -> None:
    ones = 0
    for word in range(8):
        m[bitmap + L.RANKS + word] = ones
        ones += popcount(m[bitmap + word])


@kernel
def rank(m: Cells, bitmap: int, byte: int) -> int:
    """How many of a bitmap's bytes are below `byte`."""
    word = bitmap + (byte >> 5)
    return m[word + L.RANKS] + popcount(m[word] & ((1 << (byte & 31)) - 1))
