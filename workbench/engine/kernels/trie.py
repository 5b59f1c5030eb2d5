"""Tries of tokens: building one, and finding the children that a state can take."""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel, lowest, popcount
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.memory import (
    allocate,
    clear,
    copy,
    fill_ranks,
    has_bit,
    rank,
    set_bit,
)

# What a trie is built from, in the ITEMS region: where a spelling goes on, its token, and its -1.
ENTRY = 4
CURSOR, ENTRY_TOKEN, STOP, LINK = 0, 1, 2, 3


@kernel
def push(m: Cells, top: int, a: int, b: int) -> int:
    if top + 2 > m[L.DOUBTS]:
        raise L.Full
    m[top], m[top + 1] = a, b
    return top + 2


@kernel
def build_trie(t: Cells, count: int) -> int:
    """The root of a trie of the first `count` entries, whose spellings lie in `t` too."""
    entries, bitmap = t[L.ITEMS], t[L.BUCKETS]
    heads, sizes = bitmap + 8, bitmap + 8 + 256
    for entry in range(entries, entries + ENTRY * count, ENTRY):
        t[entry + LINK] = entry - ENTRY if entry > entries else 0
    root = allocate(t, L.NODE + count)
    t[root + L.OWN], t[root + L.BEYOND] = root + L.NODE, root + L.NODE + count
    top = push(t, t[L.STACK], root, entries + ENTRY * (count - 1) if count else 0)
    while top > t[L.STACK]:
        top -= 2
        node, entry = t[top], t[top + 1]
        listed = t[node + L.OWN]
        t[node + L.TOKEN] = -1
        clear(t, bitmap, 8)
        while entry != 0:
            following, byte = t[entry + LINK], t[t[entry + CURSOR]]
            t[node + L.DEPTH] = max(t[node + L.DEPTH], t[entry + STOP] - t[entry + CURSOR])
            if byte < 0:
                t[node + L.TOKEN] = t[listed] = t[entry + ENTRY_TOKEN]
                listed += 1
            else:
                if not has_bit(t, bitmap, byte):
                    set_bit(t, bitmap, byte)
                    t[heads + byte] = t[sizes + byte] = 0
                t[entry + CURSOR] += 1
                t[entry + LINK] = t[heads + byte]
                t[heads + byte] = entry
                t[sizes + byte] += 1
            entry = following
        t[node + L.BELOW] = listed
        children = 0
        for word in range(8):
            children += popcount(t[bitmap + word])
        if children > L.FEW:
            stored = allocate(t, L.BITMAP)
            copy(t, stored, t, bitmap, 8)
            fill_ranks(t, stored)
        child = t[node + L.CHILD] = allocate(t, L.NODE * children)
        t[node + L.LABEL] += children << 8
        for word in range(8):
            bits = t[bitmap + word] & 0xFFFFFFFF
            while bits:
                byte = t[child + L.LABEL] = word * 32 + lowest(bits)
                bits &= bits - 1
                t[child + L.OWN] = listed
                listed = t[child + L.BEYOND] = listed + t[sizes + byte]
                top = push(t, top, child, t[heads + byte])
                child += L.NODE
    return root


@kernel
def push_children(m: Cells, top: int, t: Cells, node: int, bitmap: int, state: int) -> int:
    """Push (child, `state`) for each child of `node` whose byte is in the bitmap at `m[bitmap]`."""
    first, count = t[node + L.CHILD], t[node + L.LABEL] >> 8
    if top + 2 * count > m[L.DOUBTS]:
        raise L.Full
    if count <= L.FEW:
        for i in range(count):
            child = first + L.NODE * i
            m[top], m[top + 1] = child, state
            top += 2 * has_bit(m, bitmap, t[child + L.LABEL] & 255)
        return top
    for word in range(8):
        bits = t[first - L.BITMAP + word] & m[bitmap + word] & 0xFFFFFFFF
        while bits:
            m[top] = first + L.NODE * rank(t, first - L.BITMAP, word * 32 + lowest(bits))
            m[top + 1] = state
            top += 2
            bits &= bits - 1
    return top
