"""Walking a trie of tokens and the automaton together."""

from __future__ import annotations

from workbench.engine.jit import Cells, kernel
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.memory import copy, set_bit
from workbench.engine.kernels.states import move, twin
from workbench.engine.kernels.trie import push_children


@kernel
def allow_own(out: Cells, t: Cells, node: int) -> None:
    if t[node + L.TOKEN] >= 0:
        set_bit(out, 0, t[node + L.TOKEN])
        for at in range(t[node + L.OWN], t[node + L.BELOW] - 1):
            set_bit(out, 0, t[at])


@kernel
def doubt(m: Cells, t: Cells, start: int, end: int) -> None:
    """List tokens that the caller has to try against the real text."""
    if m[L.DOUBT_END] + end - start > m[L.DOUBTS] + m[L.REGION]:
        raise L.Full
    copy(m, m[L.DOUBT_END], t, start, end - start)
    m[L.DOUBT_END] += end - start


@kernel
def walk(m: Cells, out: Cells, t: Cells, node: int, state: int, bitmap: int) -> None:
    """Allow the tokens below `node` that `state` takes and that go on with a byte of `bitmap`."""
    bottom = m[L.STACK_END]
    top = push_children(m, bottom, t, node, bitmap, state)
    visited = 0
    while top > bottom:
        top -= 2
        node, state = m[top], m[top + 1]
        visited += 1
        label = t[node + L.LABEL]
        # A live byte has no dead end, so a leaf does not need its state.
        if label >= 256 or (label == 0x22 and m[state + L.FLAGS] & L.VETOING):
            state = move(m, state, label & 255)
            if state == 0:
                continue
            if m[state + L.ROOM] >= t[node + L.DEPTH]:
                state = twin(m, state)
            if m[state + L.FLAGS] & L.DOUBTFUL:
                doubt(m, t, t[node + L.BELOW], t[node + L.BEYOND])
            else:
                top = push_children(m, top, t, node, state + L.LIVE, state)
        allow_own(out, t, node)
    m[L.WORK] += visited
