"""Character sets as bit masks, so that building an automaton costs the same for any set."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from workbench.grammar import charset, limits
from workbench.grammar.charset import CharSet

T = TypeVar("T")


class Alphabet:
    """The classes of characters that none of `sets` tells apart. A mask has a bit for each."""

    def __init__(self, sets: Iterable[CharSet]) -> None:
        # Sets are looked up by identity, because hashing one such as \w takes 1,500 steps.
        self._sets = {id(chars): chars for chars in (charset.ALL, *sets)}
        distinct = list(dict.fromkeys(self._sets.values()))
        toggles: dict[int, int] = {}
        for index, chars in enumerate(distinct):
            for bound in chars:
                toggles[bound] = toggles.get(bound, 0) ^ (1 << index)
        classes: dict[int, list[int]] = {}
        owners = start = 0
        for bound in sorted(toggles):
            if owners:
                classes.setdefault(owners, []).extend((start, bound))
            owners, start = owners ^ toggles[bound], bound
        self._classes = list(classes.values())

        limits.DFA_WORK.check(sum(owners.bit_count() for owners in classes))
        masks = [0] * len(distinct)
        for bit, owners in enumerate(classes):
            for index in _bits(owners):
                masks[index] |= 1 << bit
        by_value = dict(zip(distinct, masks, strict=True))
        self._masks = {key: by_value[chars] for key, chars in self._sets.items()}
        self._chars = dict(zip(masks, distinct, strict=True))
        self.everything = masks[0]

    def mask(self, chars: CharSet) -> int:
        """The mask of one of the very objects that the alphabet was made from."""
        return self._masks[id(chars)]

    def chars(self, mask: int) -> CharSet:
        if mask not in self._chars:
            bounds: set[int] = set()
            for bit in _bits(mask):
                bounds.symmetric_difference_update(self._classes[bit])
            self._chars[mask] = tuple(sorted(bounds))
        return self._chars[mask]


def _bits(mask: int) -> Iterable[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def split(groups: dict[int, list[T]], spend: Callable[[int], None]) -> list[tuple[int, list[T]]]:
    """Cut overlapping masks into disjoint ones, each with the items of all masks that cover it."""
    pieces: list[tuple[int, list[T]]] = []
    covered = 0
    for mask, items in groups.items():
        if mask & covered:
            spend(len(pieces) // 4)
            for index in range(len(pieces)):
                piece, members = pieces[index]
                if shared := piece & mask:
                    pieces[index] = (shared, members + items)
                    if shared != piece:
                        pieces.append((piece ^ shared, members))
        if fresh := mask & ~covered:
            pieces.append((fresh, items))
            covered |= mask
    return pieces
