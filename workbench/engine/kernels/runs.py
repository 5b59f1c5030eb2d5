"""Masks of free text, without visiting its tokens one by one.

If some threads take any k characters of a set in a row (a run), every token made of at most k of
them is allowed, and those are copied from a slice. Only tokens that leave the run are walked. The
run is even if no thread on the way tells its characters apart.
"""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel, lowest
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.characters import WIDE_LETTERS, add_live_bytes, letters, one_letter
from workbench.engine.kernels.memory import clear, copy, intern, reserve, set_bit, unite
from workbench.engine.kernels.slices import build_slice, stand_in
from workbench.engine.kernels.states import intern_state, is_wide, move, replay, threads_end
from workbench.engine.kernels.walk import doubt, walk

SHORTEST_UNEVEN = 12  # below this, too many tokens outlast an uneven run to try each

# Scratch cells at the end of the BUCKETS region.
NOTES = 16


@kernel
def notes(m: Cells) -> int:
    return m[L.ITEMS] - NOTES


@kernel
def raw_ascii(m: Cells, pc: int, word: int) -> int:
    """One word of the bitmap of ASCII characters that a CHAR takes as a single byte."""
    bits = m[m[pc + L.OPERAND] + L.STARTS + word]
    return bits & ~(1 << 28) if word == 2 and m[pc + L.ESCAPED] else bits


@kernel
def choose_run(m: Cells, state: int) -> int:
    """The run for threads that share one wide class: what they and a thread after them take."""
    pc = m[state + L.THREADS]
    upper, lower = raw_ascii(m, pc, 2), raw_ascii(m, pc, 3)
    after = move(m, state, one_letter(upper, lower))
    second, best = pc, 0
    for thread in range(after + L.THREADS, threads_end(m, after), L.ROW):
        if is_wide(m, thread):
            other = m[thread]
            shared = letters(upper & raw_ascii(m, other, 2), lower & raw_ascii(m, other, 3))
            score = 2 * shared + (m[other + L.OPERAND] == m[pc + L.OPERAND])
            if score > best:
                second, best = other, score
    if m[after + L.FLAGS] & L.HAS_WIDE and best < 2 * WIDE_LETTERS:
        return 0
    key = reserve(m, L.RUN_LENGTH)
    m[key], m[key + 1] = L.RUN_TAG, L.RUN_LENGTH
    for word in range(4):
        m[key + L.RUN_ASCII + word] = raw_ascii(m, pc, word) & raw_ascii(m, second, word)
    a, b = m[m[pc + L.OPERAND] + L.HIGH], m[m[second + L.OPERAND] + L.HIGH]
    m[key + L.RUN_HIGH] = a if a == b or b == L.ALL_HIGH else b if a == L.ALL_HIGH else 0
    return intern(m, key)


@kernel
def covers(m: Cells, thread: int, run: int) -> bool:
    if not is_wide(m, thread):
        return False
    for word in range(4):
        if m[run + L.RUN_ASCII + word] & ~raw_ascii(m, m[thread], word):
            return False
    needed, high = m[run + L.RUN_HIGH], m[m[m[thread] + L.OPERAND] + L.HIGH]
    return needed == 0 or high == L.ALL_HIGH or high == needed


@kernel
def link(m: Cells, state: int, run: int) -> None:
    """Note in a state what follows one character of a run that all its threads cover.

    That is the whole state AFTER it, the part of that which covers the run again (NEXT), and
    whether the other threads there take none of the run (EVEN).
    """
    after = move(m, state, stand_in(m, run))
    others = notes(m) + 8
    clear(m, others, 8)
    end = reserve(m, threads_end(m, after) - after) + L.THREADS
    for thread in range(after + L.THREADS, threads_end(m, after), L.ROW):
        if covers(m, thread, run):
            copy(m, end, m, thread, L.ROW)
            end += L.ROW
        else:
            add_live_bytes(m, others, m[thread], m[thread + L.REG], m[thread + L.PART])
    clash = m[others + 6] | m[others + 7] if m[run + L.RUN_HIGH] else 0
    for word in range(4):
        clash |= m[others + word] & m[run + L.RUN_ASCII + word]
    m[state + L.LINK_NEXT] = intern_state(m, end, 0)
    m[state + L.LINK_AFTER], m[state + L.LINK_EVEN] = after, int(clash == 0)
    m[state + L.LINK_RUN] = run


@kernel
def follow(m: Cells, state: int, run: int, horizon: int) -> tuple[int, int]:
    """How long a run is, up to the horizon, and whether it is even.

    The notes get the bytes by which it can be left, with one bit for all from 128 up.
    """
    exits, even = notes(m), 1
    clear(m, exits, 5)
    for length in range(1, horizon + 1):
        if m[state + L.LINK_RUN] != run:
            link(m, state, run)
        even &= m[state + L.LINK_EVEN]
        live = m[state + L.LINK_AFTER] + L.LIVE
        for word in range(4):
            m[exits + word] |= m[live + word]
        m[exits + 4] |= int(m[live + 6] | m[live + 7] != 0)
        if m[state + L.LINK_NEXT] == state:
            break
        state = m[state + L.LINK_NEXT]
        if state == 0:
            return length, even
    return horizon, even


@kernel
def find_slice(m: Cells, v: Cells, node: int, run: int, even: int) -> tuple[Cells, int]:
    """The array that holds a slice, and its record there."""
    plain = node == v[L.TRIE]
    for cell in range(L.RUN_ASCII, L.RUN_LENGTH):
        plain = plain and m[run + cell] == v[v[L.PLAIN] + cell]
    for word in range(4 * even):
        known = v[v[L.PLAIN_SLICES] + L.SLICE_END + L.SLICE_EXITS + word]
        plain = plain and m[notes(m) + word] & ~m[run + L.RUN_ASCII + word] & ~known == 0
    if plain:
        return v, v[L.PLAIN_SLICES] + even * L.SLICE_END
    record = reserve(m, L.SLICE_END)
    m[record + L.SLICE_PURE] = 0
    m[record + L.SLICE_KEY], m[record + L.SLICE_KEY + 1] = L.SLICE_TAG, L.SLICE_END - L.SLICE_KEY
    m[record + L.SLICE_NODE], m[record + L.SLICE_RUN], m[record + L.SLICE_EVEN] = node, run, even
    for word in range(5):
        m[record + L.SLICE_EXITS + word] = m[notes(m) + word] if even else -1
    record = intern(m, record + L.SLICE_KEY) - L.SLICE_KEY
    if m[record + L.SLICE_PURE] == 0:
        build_slice(m, v, record)
    return m, record


@kernel
def paint_run(m: Cells, v: Cells, out: Cells, node: int, state: int) -> bool:
    """Allow the tokens below `node` for threads that share one wide class, if they have a run."""
    run = choose_run(m, state)
    if run == 0:
        return False
    depth = int(node != v[L.TRIE])
    length, even = follow(m, state, run, v[L.HORIZON])
    if not even and length < min(SHORTEST_UNEVEN, v[L.HORIZON]):
        return False
    t, record = find_slice(m, v, node, run, even)
    pure, short = t[record + L.SLICE_PURE], v[v[L.SHORT] + min(length + depth, v[L.HORIZON])]
    if length == v[L.HORIZON]:
        unite(out, 0, t, pure, v[L.MASK_WORDS])
    else:
        for word in range(v[L.MASK_WORDS]):
            out[word] |= t[pure + word] & v[short + word]
        if not even:
            try_long_tokens(m, v, out, state, t, pure, short, depth)
    walk(m, out, t, t[record + L.SLICE_TRIE], state, state + L.LIVE)
    rest = notes(m)
    copy(m, rest, m, state + L.LIVE, 8)
    for word in range(4):
        m[rest + word] &= ~m[run + L.RUN_ASCII + word]
    if m[run + L.RUN_HIGH]:
        clear(m, rest + 4, 4)
    walk(m, out, v, node, state, rest)
    return True


@kernel
def try_long_tokens(
    m: Cells, v: Cells, out: Cells, state: int, t: Cells, pure: int, short: int, depth: int
) -> None:
    """Try the tokens that outlast an uneven run, as other threads may carry them further."""
    for word in range(v[L.MASK_WORDS]):
        bits = t[pure + word] & ~v[short + word] & ~out[word] & 0xFFFFFFFF
        while bits:
            token = word * 32 + lowest(bits)
            bits &= bits - 1
            after = replay(m, v, state, v[v[L.SPELLINGS] + token] + depth)
            if after > 0:
                set_bit(out, 0, token)
            elif after < 0:
                m[notes(m)] = token
                doubt(m, m, notes(m), notes(m) + 1)
