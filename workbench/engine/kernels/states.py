"""The lazy deterministic automaton: a state is an interned set of threads, and 0 is dead."""

from __future__ import annotations

from workbench.engine.jit import Cells, inlined, kernel, popcount
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.characters import DEAD, DONE, add_live_bytes, read
from workbench.engine.kernels.closure import (
    INTERNED,
    ITEM,
    OPENED,
    add,
    append,
    expand,
    intern_frames,
)
from workbench.engine.kernels.memory import (
    allocate,
    clear,
    fill_ranks,
    has_bit,
    intern,
    put_row,
    rank,
    reserve,
    sort_rows,
)


@inlined
def threads_end(m: Cells, state: int) -> int:
    return state + L.KEY + m[state + L.KEY_LENGTH]


@inlined
def is_wide(m: Cells, thread: int) -> bool:
    pc = m[thread]
    return m[pc] == L.CHAR and m[thread + L.PART] == 0 and m[m[pc + L.OPERAND] + L.WIDE] != 0


@kernel
def intern_state(m: Cells, end: int, flags: int) -> int:
    """The state whose sorted threads were written as if it lay at TOP, up to `end`."""
    draft = m[L.TOP]
    m[draft + L.KEY], m[draft + L.KEY_LENGTH] = L.STATE_TAG, end - draft - L.KEY
    clear(m, draft, L.KEY)
    alive = flags != 0
    for thread in range(draft + L.THREADS, end, L.ROW):
        if m[thread + L.PART] & L.VETO:
            flags |= L.VETOING
        else:
            alive = True
            add_live_bytes(m, draft + L.LIVE, m[thread], m[thread + L.REG], m[thread + L.PART])
            if is_wide(m, thread):
                flags |= L.HAS_WIDE
    if not alive:
        return 0
    m[draft + L.FLAGS] = flags
    fill_ranks(m, draft + L.LIVE)
    return intern(m, draft + L.KEY) - L.KEY


@inlined
def begin(m: Cells) -> None:
    m[L.ITEM_END] = m[L.ITEMS]
    m[L.FOUND] = 0


@kernel
def settle(m: Cells) -> int:
    """The state that the expanded items stand for."""
    for item in range(m[L.ITEMS], m[L.ITEM_END], ITEM):
        if m[item + L.REG] == OPENED and m[item + INTERNED] == 0:
            intern_frames(m, item)
    start = end = reserve(m, L.THREADS + m[L.ITEM_END] - m[L.ITEMS]) + L.THREADS
    for item in range(m[L.ITEMS], m[L.ITEM_END], ITEM):
        pc, reg, frame = m[item], m[item + L.REG], m[item + L.FRAME]
        if reg > 0 if m[pc] == L.WORDS else reg >= 0 and (m[pc] == L.CHAR or m[pc] == L.RECALL):
            put_row(m, end, pc, reg, m[INTERNED - frame] if frame < 0 else frame, m[item + L.PART])
            end += L.ROW
    return intern_state(m, sort_rows(m, start, end), m[L.FOUND])


@kernel
def derive(m: Cells, state: int, byte: int, hopeful: int) -> int:
    """Work out the state after `byte`. Vetoes go first, so that they can block their threads."""
    begin(m)
    for veto in range(L.VETO if m[state + L.FLAGS] & L.VETOING else 0, -1, -1):
        first = m[L.ITEM_END]
        for thread in range(state + L.THREADS, threads_end(m, state), L.ROW):
            pc, reg, part = m[thread], m[thread + L.REG], m[thread + L.PART]
            if part & L.VETO != veto or m[pc] == L.RECALL:
                continue
            if m[pc] == L.WORDS and part == veto and byte < 0x80 and byte != 0x5C:
                if m[reg] & (L.LAST - 1) != byte:  # the usual case, without the call
                    continue
            part = read(m, pc, reg, part, byte)
            frame = m[thread + L.FRAME]
            if part == DEAD:
                continue
            if part != DONE:
                append(m, pc, reg, frame, part)
            elif m[pc] == L.CHAR:
                add(m, m[pc + L.NEXT], reg, frame, veto)
            elif m[reg] & L.LAST:
                add(m, m[pc + L.NEXT], 0, frame, veto)
            else:
                append(m, pc, reg + 1, frame, veto)
        expand(m, first, hopeful)
    return settle(m)


@kernel
def learn(m: Cells, state: int, byte: int) -> int:
    if m[state + L.MOVES] == 0:
        m[state + L.MOVES] = allocate(m, m[state + L.RANKS + 7] + popcount(m[state + L.LIVE + 7]))
    after = derive(m, state, byte, 1)
    m[m[state + L.MOVES] + rank(m, state + L.LIVE, byte)] = after
    return after


@inlined
def move(m: Cells, state: int, byte: int) -> int:
    """The state after a byte that is live. Only a veto can make it dead."""
    if m[state + L.MOVES] != 0:
        after = m[m[state + L.MOVES] + rank(m, state + L.LIVE, byte)]
        if after != 0:
            return after
    return learn(m, state, byte)


@inlined
def step(m: Cells, state: int, byte: int) -> int:
    return move(m, state, byte) if has_bit(m, state + L.LIVE, byte) else 0


@kernel
def replay(m: Cells, v: Cells, state: int, at: int) -> int:
    """The state after the spelling at `v[at]`, 0, or -1 where that depends on the text before."""
    while v[at] >= 0 and state != 0:
        state = step(m, state, v[at])
        if state != 0 and m[state + L.FLAGS] & L.RECALLING:
            return -1
        at += 1
    return state
