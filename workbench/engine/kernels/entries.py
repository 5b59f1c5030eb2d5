"""The kernels that Python calls. Importing this module compiles them, or loads them."""

from __future__ import annotations

from workbench.engine.jit import Array, Cells, entry
from workbench.engine.kernels import layout as L
from workbench.engine.kernels.closure import parent_of
from workbench.engine.kernels.masks import fill_mask
from workbench.engine.kernels.memory import clear
from workbench.engine.kernels.slices import build_slice
from workbench.engine.kernels.states import derive, replay, sprout, step
from workbench.engine.kernels.trie import build_trie

SLOW = -1  # the call has to take the long way, in Python


@entry
def fill(memory: Array, tables: Array, words: Array, state: int) -> int:
    """Write a state's mask. Return its list of tokens in doubt, 0 if there are none, or SLOW."""
    v, out = Cells(tables), Cells(words)
    if state <= 0 or len(words) < v[L.MASK_WORDS]:
        return SLOW
    clear(out, v[L.MASK_WORDS], len(words) - v[L.MASK_WORDS])
    return fill_mask(Cells(memory), v, out, state)


@entry
def advance(memory: Array, tables: Array, state: int, token: int) -> int:
    """The state after an ordinary token, 0, or SLOW."""
    m, v = Cells(memory), Cells(tables)
    if state <= 0 or not 0 <= token < v[L.TOKENS] or v[v[v[L.SPELLINGS] + token]] < 0:
        return SLOW
    for at in range(m[L.ENDS] + 1, m[L.ENDS] + 1 + m[m[L.ENDS]]):
        if m[at] == token:
            return SLOW
    return replay(m, v, state, v[v[L.SPELLINGS] + token])


@entry
def take(memory: Array, state: int, byte: int) -> int:
    """The state after a byte of the real text, with any recalls in it still to be resolved."""
    m = Cells(memory)
    after = step(m, state, byte)
    return derive(m, state, byte, 0) if after and m[after + L.FLAGS] & L.RECALLING else after


@entry
def close(memory: Array, threads: Array) -> int:
    """The state that these rows of threads lead to, with no input."""
    return sprout(Cells(memory), Cells(threads), 0, len(threads), 0)


@entry
def parent(memory: Array, row: int) -> int:
    """The frame that a frame's row returns into."""
    return parent_of(Cells(memory), row)


@entry
def index(tables: Array, count: int, record: int) -> int:
    """Build in a vocabulary's tables the trie of `count` entries, or else the slice at `record`."""
    v = Cells(tables)
    if record == 0:
        return build_trie(v, count)
    build_slice(v, v, record)
    return record
