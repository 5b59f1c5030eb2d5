"""Sets of Unicode scalar values.

A set is a sorted tuple of boundaries: (a, b, c, d) holds a <= x < b and c <= x < d. Surrogates
have no UTF-8 form, so no set holds one.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator

CharSet = tuple[int, ...]

EMPTY: CharSet = ()
ALL: CharSet = (0, 0xD800, 0xE000, 0x110000)


def of(text: str) -> CharSet:
    """The characters of `text`."""
    return from_ranges((ord(c), ord(c)) for c in text)


def from_ranges(pairs: Iterable[tuple[int, int]]) -> CharSet:
    """The union of inclusive ranges, which may overlap and come in any order."""
    bounds: list[int] = []
    for low, high in sorted(pairs):
        if bounds and low <= bounds[-1]:
            bounds[-1] = max(bounds[-1], high + 1)
        else:
            bounds += (low, high + 1)
    if bounds and bounds[-1] > 0xD800:
        return intersection(tuple(bounds), ALL)
    return tuple(bounds)


def ranges(chars: CharSet) -> Iterator[tuple[int, int]]:
    """The inclusive ranges of a set, in order."""
    return zip(chars[::2], (end - 1 for end in chars[1::2]), strict=True)


def union(*sets: CharSet) -> CharSet:
    return from_ranges(pair for chars in sets for pair in ranges(chars))


def intersection(a: CharSet, b: CharSet) -> CharSet:
    if len(a) > len(b):
        a, b = b, a
    bounds: list[int] = []
    for start, end in zip(a[::2], a[1::2], strict=True):
        first, last = bisect_right(b, start), bisect_right(b, end - 1)
        if first % 2:
            bounds.append(start)
        bounds += b[first:last]
        if last % 2:
            bounds.append(end)
    return tuple(bounds)


def complement(chars: CharSet) -> CharSet:
    return intersection(tuple(sorted({0, 0x110000} ^ set(chars))), ALL)


def difference(a: CharSet, b: CharSet) -> CharSet:
    return intersection(a, complement(b))


def contains(chars: CharSet, code: int) -> bool:
    return bisect_right(chars, code) % 2 == 1


def size(chars: CharSet) -> int:
    return sum(chars[1::2]) - sum(chars[::2])
