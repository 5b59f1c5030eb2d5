"""The KV cache's bookkeeping, shared by every runtime.

The cache is a fixed number of lanes, each holding one text. Each token of a lane sits in a cell,
and lanes with a common prefix share its cells. A query takes the lane that already holds most of
its text, so one rule gives continuation, rollback of drafts, forks, and prefixes shared in a
batch or between calls. The least recently used lanes make way for new ones.
"""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.runtimes.base import Logits, Prompt, Query, Runtime

LANES = 64
CACHE_TOKENS = 8192
PASS_TOKENS = 512
_WORTH_WAITING = 8  # shared tokens for which a query sits out a pass while another runs them

Cells = NDArray[np.intp]


class Piece(NamedTuple):
    """One query's part of a pass. `lane` starts as the first `start` tokens of lane `source`."""

    lane: int
    source: int
    start: int
    tokens: list[int]
    want: int
    cells: Cells  # of the whole lane, these tokens included
    prompt: Prompt


class CachedRuntime(Runtime):
    def __init__(
        self, lanes: int = LANES, capacity: int = CACHE_TOKENS, pass_tokens: int = PASS_TOKENS
    ) -> None:
        self.lanes, self.capacity, self.pass_tokens = lanes, capacity, pass_tokens
        self._lock = threading.RLock()
        self._forget()

    @abstractmethod
    def _run(self, pieces: list[Piece], dropped: list[int]) -> Logits:
        """Start the pieces' lanes in order, empty the lanes in `dropped`, and run one pass."""

    @abstractmethod
    def _release(self) -> None:
        """Empty the model's own side of the cache."""

    @property
    def cached_tokens(self) -> int:
        return int(np.count_nonzero(self._holders))

    def clear(self) -> None:
        with self._lock:
            self._forget()
            self._release()

    def step(self, queries: Sequence[Query]) -> tuple[list[int], Logits]:
        with self._lock:
            try:
                served, pieces, dropped = self._plan(queries)
                self.passes += 1
                self.tokens_run += sum(len(piece.tokens) for piece in pieces)
                return served, self._run(pieces, dropped)
            except BaseException:
                self.clear()  # the books are written before the pass, so they are wrong now
                raise

    def _forget(self) -> None:
        self._texts = np.full((self.lanes, 0), -1, np.int32)
        self._keys = np.zeros(self.lanes, np.int64)
        self._firm = np.zeros(self.lanes, np.intp)  # tokens that are no draft
        self._last_used = np.zeros(self.lanes, np.int64)
        self._cells: list[Cells] = [np.empty(0, np.intp)] * self.lanes
        self._holders = np.zeros(self.capacity, np.int16)  # lanes that hold each cell
        self._clock = 0

    def _plan(self, queries: Sequence[Query]) -> tuple[list[int], list[Piece], list[int]]:
        self._clock += 1
        served: list[int] = []
        pieces: list[Piece] = []
        dropped: list[int] = []
        room = self.pass_tokens
        ready = np.array([len(cells) for cells in self._cells])  # tokens run before this pass
        for index, query in enumerate(queries):
            if room <= 0 or len(pieces) == self.lanes:
                break
            text = np.array([*query.prompt.tokens, *query.output], np.int32)
            known = len(text) - query.want
            common = self._common(text[:known], query.prompt.key)
            if not self.takes_drafts:
                common[common < ready] = 0
            usable = np.minimum(common, ready)
            start = int(usable.max())
            if common.max() - start >= _WORTH_WAITING:
                continue
            if not self._fits(pieces, self._cells[usable.argmax()][:start], len(text) - start):
                break
            end = len(text) if known - start < room else start + room
            want = query.want if end == len(text) else 0
            lane, source = self._choose(usable, start)
            self._hold(lane, self._cells[source][:start])
            self._last_used[lane] = self._clock
            for idle in self._grow(lane, end - start):
                dropped.append(idle)
                ready[idle] = 0
            self._write(lane, text[:end], query.prompt.key, min(end, known + 1))
            ready[lane] = start
            tokens = text[start:end].tolist()
            pieces.append(Piece(lane, source, start, tokens, want, self._cells[lane], query.prompt))
            served += [index] if want else []
            room -= len(tokens)
        return served, pieces, [lane for lane in dropped if not len(self._cells[lane])]

    def _common(self, text: NDArray[np.int32], key: int) -> NDArray[np.intp]:
        """How many tokens each lane has in common with the start of `text`."""
        common = np.zeros(self.lanes, np.intp)
        size = min(len(text), self._texts.shape[1])
        if size:
            related = self._keys == key
            # Nearly always a lane holds the whole text, and then the others do not matter.
            for lanes in (related & (self._texts[:, size - 1] == text[size - 1]), related):
                same = self._texts[lanes, :size] == text[:size]
                common[lanes] = np.where(same.all(axis=1), size, same.argmin(axis=1))
                if common.max() == size:
                    break
        return common

    def _fits(self, pieces: list[Piece], shared: Cells, more: int) -> bool:
        if not pieces or self.cached_tokens + more <= self.capacity:
            return True
        needed = np.zeros(len(self._holders), np.bool_)
        for cells in (shared, *(piece.cells for piece in pieces)):
            needed[cells] = True
        return int(np.count_nonzero(needed)) + more <= self.capacity

    def _choose(self, usable: NDArray[np.intp], start: int) -> tuple[int, int]:
        """The lane to run in, and the lane that holds its first `start` tokens now."""
        spare = (usable == start) & (self._firm <= start) & (self._last_used < self._clock)
        if spare.any():
            return (int(spare.argmax()),) * 2
        lane = int(self._last_used.argmin())
        return lane, lane if usable[lane] == start else int(usable.argmax())

    def _hold(self, lane: int, cells: Cells) -> None:
        self._holders[self._cells[lane]] -= 1
        self._holders[cells] += 1
        self._cells[lane] = cells

    def _grow(self, lane: int, more: int) -> list[int]:
        """Give a lane more cells. Returns the lanes that were emptied to make room."""
        emptied = []
        if self.cached_tokens + more > self.capacity:
            for idle in np.argsort(self._last_used).tolist():
                if self._last_used[idle] < self._clock and len(self._cells[idle]):
                    self._hold(idle, np.empty(0, np.intp))
                    self._write(idle, np.empty(0, np.int32), 0, 0)
                    emptied.append(idle)
                    if self.cached_tokens + more <= self.capacity:
                        break
        # One text may be longer than the whole allowance.
        if (lacking := self.cached_tokens + more - len(self._holders)) > 0:
            self._holders = np.pad(self._holders, (0, lacking))
        free = np.flatnonzero(self._holders == 0)[:more]
        self._hold(lane, np.concatenate([self._cells[lane], free]))
        return emptied

    def _write(self, lane: int, text: NDArray[np.int32], key: int, firm: int) -> None:
        if len(text) > self._texts.shape[1]:
            self._texts = np.pad(self._texts, ((0, 0), (0, len(text))), constant_values=-1)
        self._texts[lane, : len(text)] = text
        self._texts[lane, len(text) :] = -1
        self._keys[lane], self._firm[lane] = key, firm
