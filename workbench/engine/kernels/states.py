"""The lazy deterministic automaton: a state is an interned set of threads, and 0 is dead."""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel, popcount
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.characters import DEAD, DONE, add_live_bytes, read
from workbench.engine.kernels.closure import (
    INTERNED,
    ITEM,
    OPENED,
    add,
    expand,
    intern_frames,
)
from workbench.engine.kernels.memory import (
    allocate,
    clear,
    copy,
    fill_ranks,
    has_bit,
    intern,
    put_row,
    rank,
    reserve,
    sort_rows,
)

UNCOUNTED = 1 << 32


@kernel
def threads_end(m: Cells, state: int) -> int:
    return state + L.KEY + m[state + L.KEY_LENGTH]


@kernel
def is_wide(m: Cells, thread: int) -> bool:
    pc = m[thread]
    return m[pc] == L.CHAR and m[thread + L.PART] == 0 and m[m[pc + L.OPERAND] + L.WIDE] != 0


@kernel
def has_spare_count(m: Cells, thread: int) -> bool:
    pc = m[thread]
    return m[pc] == L.CHAR and m[pc + L.ALIKE_FROM] < m[thread + L.REG] <= m[pc + L.ALIKE_TO]


@kernel
def twin(m: Cells, state: int) -> int:
    """The state with its counters wound back. The two take the same texts of up to ROOM bytes.

    Far from a bound the count makes no difference, so a walk can stay among a few states.
    """
    if m[state + L.TWIN] == 0:
        size = threads_end(m, state) - state
        draft = reserve(m, size)
        copy(m, draft, m, state, size)
        for thread in range(draft + L.THREADS, draft + size, L.ROW):
            if has_spare_count(m, thread):
                m[thread + L.REG] = m[m[thread] + L.ALIKE_FROM]
        end = sort_rows(m, draft + L.THREADS, draft + size)
        m[state + L.TWIN] = intern_state(m, end, m[state + L.FLAGS])
    return m[state + L.TWIN]


@kernel
def intern_state(m: Cells, end: int, flags: int) -> int:
    """The state whose sorted threads were written as if it lay at TOP, up to `end`."""
    draft = m[L.TOP]
    m[draft + L.KEY], m[draft + L.KEY_LENGTH] = L.STATE_TAG, end - draft - L.KEY
    clear(m, draft, L.KEY)
    alive, room = flags != 0, UNCOUNTED
    for thread in range(draft + L.THREADS, end, L.ROW):
        if m[thread + L.PART] & L.VETO:
            flags |= L.VETOING
        else:
            alive = True
            add_live_bytes(m, draft + L.LIVE, m[thread], m[thread + L.REG], m[thread + L.PART])
            if is_wide(m, thread):
                flags |= L.HAS_WIDE
            if has_spare_count(m, thread):
                room = min(room, m[m[thread] + L.ALIKE_TO] - m[thread + L.REG])
    if not alive:
        return 0
    m[draft + L.FLAGS], m[draft + L.ROOM] = flags, -1 if room == UNCOUNTED else room
    fill_ranks(m, draft + L.LIVE)
    return intern(m, draft + L.KEY) - L.KEY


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
    """Work out the state after `byte`.

    Many moves leave the same threads (the seeds), so those are interned with the state that they
    lead to, and are expanded only once.
    """
    record = reserve(m, threads_end(m, state) - state)
    key = record + 1
    end = key + 3
    for thread in range(state + L.THREADS, threads_end(m, state), L.ROW):
        pc, reg, part = m[thread], m[thread + L.REG], m[thread + L.PART]
        veto = part & L.VETO
        if m[pc] == L.RECALL:
            continue
        is_plain = m[pc] == L.WORDS and part == veto and byte < 0x80 and byte != 0x5C
        if is_plain and m[reg] & (L.LAST - 1) != byte:  # the usual case, without the call
            continue
        part = read(m, pc, reg, part, byte)
        if part == DEAD:
            continue
        if part == DONE:
            part = veto
            if m[pc] == L.CHAR:
                pc = m[pc + L.NEXT]
            elif m[reg] & L.LAST:
                pc, reg = m[pc + L.NEXT], 0
            else:
                reg += 1
        put_row(m, end, pc, reg, m[thread + L.FRAME], part)
        end += L.ROW
    put_row(m, record, 0, L.SEEDS_TAG, end - key, hopeful)
    key = intern(m, key)
    if m[key - 1] == 0:
        m[key - 1] = sprout(m, m, key + 3, key + m[key + 1], hopeful)
    return m[key - 1]


@kernel
def sprout(m: Cells, seeds: Cells, start: int, end: int, hopeful: int) -> int:
    """The state that rows of threads lead to. Vetoes go first, so that they can block others."""
    m[L.ITEM_END], m[L.FOUND] = m[L.ITEMS], 0
    for veto in range(L.VETO, -1, -1):
        first = m[L.ITEM_END]
        for row in range(start, end, L.ROW):
            pc, reg, part = seeds[row], seeds[row + L.REG], seeds[row + L.PART]
            if part & L.VETO == veto:
                add(m, pc, reg, seeds[row + L.FRAME], part)
        expand(m, first, hopeful)
    return settle(m)


@kernel
def learn(m: Cells, state: int, byte: int) -> int:
    if m[state + L.MOVES] == 0:
        m[state + L.MOVES] = allocate(m, m[state + L.RANKS + 7] + popcount(m[state + L.LIVE + 7]))
    after = derive(m, state, byte, 1)
    m[m[state + L.MOVES] + rank(m, state + L.LIVE, byte)] = after
    return after


@kernel
def move(m: Cells, state: int, byte: int) -> int:
    """The state after a byte that is live. Only a veto can make it dead."""
    if m[state + L.MOVES] != 0:
        after = m[m[state + L.MOVES] + rank(m, state + L.LIVE, byte)]
        if after != 0:
            return after
    return learn(m, state, byte)


@kernel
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
