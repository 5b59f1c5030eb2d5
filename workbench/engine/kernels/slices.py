"""Slices: a vocabulary cut by a run of characters, with whole-mask operations."""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel, lowest
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.characters import EVERY, class_overlap, one_letter
from workbench.engine.kernels.memory import allocate, clear, clear_bit, has_bit, unite
from workbench.engine.kernels.trie import CURSOR, ENTRY, ENTRY_TOKEN, STOP, build_trie


@kernel
def stand_in(m: Cells, run: int) -> int:
    """One letter of a run."""
    return one_letter(m[run + L.RUN_ASCII + 2], m[run + L.RUN_ASCII + 3])


@kernel
def build_slice(m: Cells, v: Cells, record: int) -> None:
    """Fill in a slice's record from its key.

    Both parts concern the tokens below the slice's node that go on with a character of its run.
    """
    node, run, size = m[record + L.SLICE_NODE], m[record + L.SLICE_RUN], v[L.MASK_WORDS]
    high, depth = m[run + L.RUN_HIGH], int(node != v[L.TRIE])
    if 3 * size > m[L.REGION]:
        raise L.Full
    entering, impure, leaving = m[L.STACK], m[L.STACK] + size, m[L.STACK] + 2 * size
    clear(m, entering, 3 * size)
    for byte in range(129):
        inside = has_bit(m, run + L.RUN_ASCII, byte) if byte < 128 else high != 0
        if inside:
            unite(m, entering, v, v[v[L.SECOND if depth else L.FIRST] + byte], size)
        else:
            leaves = has_bit(m, record + L.SLICE_EXITS, byte)
            unite(m, leaving if leaves else impure, v, v[v[L.LATER] + byte], size)
    if high > L.ALL_HIGH:
        for piece in range(v[L.PIECES] + 1, v[L.PIECES] + 1 + v[v[L.PIECES]], L.ROW):
            if class_overlap(m, high, v[piece], v[piece + 1]) != EVERY:
                for at in range(v[piece + 2], v[piece + 3]):
                    m[leaving + (v[at] >> 5)] |= 1 << (v[at] & 31)
    below = v[v[L.FIRST] + (v[node + L.LABEL] & 255)] if depth else v[L.TEXTUAL]
    pure, textual = allocate(m, size), v[L.TEXTUAL]
    for word in range(size):
        within = m[entering + word] & v[below + word] & v[textual + word]
        m[pure + word] = within & ~m[impure + word] & ~m[leaving + word]
        m[leaving + word] &= within
    count = list_leavers(m, v, record, leaving, depth)
    m[record + L.SLICE_TRIE] = build_trie(m, count)
    m[record + L.SLICE_PURE] = pure


@kernel
def list_leavers(m: Cells, v: Cells, record: int, mask: int, depth: int) -> int:
    """Write trie entries for the tokens of `mask`, and return their number.

    In an even slice the characters of the run are all alike, so one letter stands in for those
    that a token starts with, and thousands of tokens share a few paths.
    """
    run = m[record + L.SLICE_RUN]
    letter, all_high = stand_in(m, run), m[run + L.RUN_HIGH] == L.ALL_HIGH
    entry, text = m[L.ITEMS], m[L.STACK]  # entries grow up, and spellings down
    for word in range(v[L.MASK_WORDS]):
        while m[mask + word] != 0:
            token = word * 32 + lowest(m[mask + word])
            clear_bit(m, mask, token)
            start, end = v[v[L.SPELLINGS] + token] + depth, v[v[L.SPELLINGS] + token + 1]
            text -= end - start
            if text < entry + ENTRY:
                raise L.Full
            m[entry + CURSOR], m[entry + ENTRY_TOKEN] = text, token
            at, alike = text, m[record + L.SLICE_EVEN] != 0
            for source in range(start, end):
                byte = v[source]
                if byte >= 128:
                    alike = alike and all_high
                else:
                    alike = alike and byte >= 0 and has_bit(m, run + L.RUN_ASCII, byte)
                if not alike or byte >> 6 != 2:
                    m[at] = letter if alike else byte
                    at += 1
            m[entry + STOP] = at - 1
            entry += ENTRY
    return (entry - m[L.ITEMS]) // ENTRY
