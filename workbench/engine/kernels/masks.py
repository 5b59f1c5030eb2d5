"""A state's mask: the union of its threads' masks, less what vetoes take away."""

from __future__ import annotations

from workbench.engine.jit import Cells, beyond, kernel
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.memory import (
    allocate,
    clear,
    clear_bit,
    copy,
    put_row,
    reserve,
    set_bit,
    sort_rows,
    unite,
)
from workbench.engine.kernels.runs import notes, paint_run
from workbench.engine.kernels.states import (
    intern_state,
    is_wide,
    move,
    step,
    threads_end,
    twin,
)
from workbench.engine.kernels.trie import push, push_children
from workbench.engine.kernels.walk import allow_own, doubt, walk

COSTLY = 1500  # trie nodes: a mask that visited more is cached at once
WORTH_KEEPING = 100  # and one that visited more than this, when it is asked for again


@kernel
def select(m: Cells, state: int, chars: int, wanted: int) -> int:
    """The threads of a state that are (or are not) at one wide class. Vetoes are left out."""
    end = reserve(m, threads_end(m, state) - state) + L.THREADS
    for thread in range(state + L.THREADS, threads_end(m, state), L.ROW):
        chosen = is_wide(m, thread) and m[m[thread] + L.OPERAND] == chars
        if int(chosen) == wanted and not m[thread + L.PART] & L.VETO:
            copy(m, end, m, thread, L.ROW)
            end += L.ROW
    return intern_state(m, end, 0)


@kernel
def paint_kept_run(m: Cells, v: Cells, out: Cells, node: int, state: int) -> bool:
    """Paint a run, and keep its mask if many states share it, as those of an object's keys do."""
    if node != v[L.TRIE]:
        return paint_run(m, v, out, node, state)
    mask = m[state + L.RUN_MASK]
    if mask == -2:
        doubts, mask = m[L.DOUBT_END], allocate(m, v[L.MASK_WORDS])
        if not paint_run(m, v, beyond(m, mask), node, state) or m[L.DOUBT_END] != doubts:
            mask = -3
        m[state + L.RUN_MASK] = mask
    if mask > 0:
        unite(out, 0, m, mask, v[L.MASK_WORDS])
        return True
    m[state + L.RUN_MASK] = max(mask - 1, -3)
    return paint_run(m, v, out, node, state)


@kernel
def paint_runs(m: Cells, v: Cells, out: Cells, node: int, state: int) -> int:
    """Paint the runs of a state, and return the state of its other threads."""
    rest, done = state, 0
    while True:
        chars = 0x7FFFFFFF  # the wide classes are taken in the order of their addresses
        for thread in range(state + L.THREADS, threads_end(m, state), L.ROW):
            if is_wide(m, thread) and m[m[thread] + L.OPERAND] > done:
                chars = min(chars, m[m[thread] + L.OPERAND])
        if chars == 0x7FFFFFFF:
            return rest
        if paint_kept_run(m, v, out, node, select(m, state, chars, 1)):
            m[L.WORK] += WORTH_KEEPING
            rest = select(m, rest, chars, 0)
        done = chars


@kernel
def paint(m: Cells, v: Cells, out: Cells, state: int) -> None:
    root = v[L.TRIE]
    whole = state
    if m[state + L.FLAGS] & L.HAS_WIDE:
        state = paint_runs(m, v, out, root, state)
    if state != 0:
        # A run often starts one byte in, as a word does after its space.
        skipped = 0
        for i in range(v[v[L.HEAVY]]):
            node = v[v[L.HEAVY] + 1 + i]
            after = step(m, state, v[node + L.LABEL] & 255)
            if after and m[after + L.FLAGS] & (L.HAS_WIDE | L.VETOING | L.DOUBTFUL) == L.HAS_WIDE:
                skipped |= 1 << i
                allow_own(out, v, node)
                after = paint_runs(m, v, out, node, after)
                if after != 0:
                    walk(m, out, v, node, after, after + L.LIVE)
        rest = notes(m)
        copy(m, rest, m, state + L.LIVE, 8)
        for i in range(v[v[L.HEAVY]]):
            if skipped >> i & 1:
                clear_bit(m, rest, v[v[v[L.HEAVY] + 1 + i] + L.LABEL] & 255)
        walk(m, out, v, root, state, rest)
    if state != whole and m[whole + L.FLAGS] & L.VETOING:
        apply_vetoes(m, v, out, whole)


@kernel
def vetoes_of(m: Cells, state: int) -> int:
    """A state that accepts where one of the vetoes of `state` ends."""
    start = end = reserve(m, threads_end(m, state) - state) + L.THREADS
    for thread in range(state + L.THREADS, threads_end(m, state), L.ROW):
        if m[thread + L.PART] & L.VETO:
            put_row(m, end, m[thread], m[thread + L.REG], 0, m[thread + L.PART] - L.VETO)
            end += L.ROW
    return intern_state(m, sort_rows(m, start, end), 0)


@kernel
def apply_vetoes(m: Cells, v: Cells, out: Cells, state: int) -> None:
    """Decide afresh, with the whole state, each token in which a veto ends."""
    vetoes, bottom = vetoes_of(m, state), m[L.STACK]
    # Each level of the stack starts with a marker that holds the whole state there.
    top = push(m, bottom, 0, state)
    top = push_children(m, top, v, v[L.QUOTED_TRIE], vetoes + L.LIVE, vetoes)
    while top > bottom:
        top -= 2
        node = m[top]
        if node == 0:
            continue
        marker = top
        while m[marker] != 0:
            marker -= 2
        byte = v[node + L.LABEL] & 255
        vetoes, state = move(m, m[top + 1], byte), step(m, m[marker + 1], byte)
        if state != 0 and m[state + L.FLAGS] & L.DOUBTFUL:
            doubt(m, v, v[node + L.OWN], v[node + L.BEYOND])
        elif m[vetoes + L.FLAGS] & L.ACCEPTING:
            for at in range(v[node + L.OWN], v[node + L.BEYOND]):
                clear_bit(out, 0, v[at])
            if state != 0:
                allow_own(out, v, node)
                m[L.STACK_END] = top
                walk(m, out, v, node, state, state + L.LIVE)
        elif state != 0:
            top = push_children(m, push(m, top, 0, state), v, node, vetoes + L.LIVE, vetoes)


@kernel
def fill_mask(m: Cells, v: Cells, out: Cells, state: int) -> int:
    """Write a state's mask, and return its list of tokens in doubt, or 0."""
    size = v[L.MASK_WORDS]
    if m[state + L.ROOM] >= v[v[L.TRIE] + L.DEPTH]:
        state = twin(m, state)
    if m[state + L.MASK] != 0:
        copy(out, 0, m, m[state + L.MASK], size)
        return m[state + L.DOUBTED]
    clear(out, 0, size)
    m[L.WORK], m[L.DOUBT_END], m[L.STACK_END] = 0, m[L.DOUBTS], m[L.STACK]
    paint(m, v, out, state)
    for at in range(m[L.ENDS] + 1, m[L.ENDS] + 1 + m[m[L.ENDS]]):
        clear_bit(out, 0, m[at])
        if m[state + L.FLAGS] & L.ACCEPTING:
            set_bit(out, 0, m[at])
    doubts = m[L.DOUBT_END] - m[L.DOUBTS]
    if doubts and not m[state + L.DOUBTED]:
        listed = m[state + L.DOUBTED] = allocate(m, 1 + doubts)
        m[listed] = doubts
        copy(m, listed + 1, m, m[L.DOUBTS], doubts)
    if m[L.WORK] > (WORTH_KEEPING if m[state + L.VISITED] else COSTLY):
        mask = reserve(m, size)
        copy(m, mask, out, 0, size)
        m[state + L.MASK], m[L.TOP] = mask, mask + size
    m[state + L.VISITED] = 1
    return m[state + L.DOUBTED]
