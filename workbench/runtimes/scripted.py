"""A model whose probabilities are written by hand, for cases with a known answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from workbench.engine.vocabulary import Vocabulary
from workbench.runtimes.base import Logits, Query, Runtime

# From the output's token ids so far to a weight for every id, or for some of them.
Script = Callable[[tuple[int, ...]], Sequence[float] | Mapping[int, float]]


class ScriptedRuntime(Runtime):
    """Weights need not sum to one. An id that a mapping leaves out gets `rest`.

    >>> from workbench.runtimes.base import Prompt
    >>> coin = ScriptedRuntime(Vocabulary([b"H", b"T", None], [2]), lambda output: [3, 1, 0])
    >>> np.exp(coin.logprobs(Prompt("", (2,)), [[]])).round(2).tolist()
    [[0.75, 0.25, 0.0]]
    """

    kind = name = "scripted"
    context = 2**20

    def __init__(self, vocabulary: Vocabulary, script: Script, rest: float = 1e-6) -> None:
        self.vocabulary, self.script, self.rest = vocabulary, script, rest

    def encode(self, text: str, *, specials: bool = False, framed: bool = False) -> list[int]:
        """The longest token at each place. What no token spells is left out."""
        data, ids = text.encode(), list(self.vocabulary.end_ids[:1]) if framed else []
        while data:
            fitting = [t for t in self.vocabulary.tokens if t and data.startswith(t)]
            piece = max(fitting, key=len, default=b"")
            ids += [self.vocabulary.tokens.index(piece)] if piece else []
            data = data[len(piece) or 1 :]
        return ids

    def step(self, queries: Sequence[Query]) -> tuple[list[int], Logits]:
        self.passes += 1
        weights = [
            self._weights(tuple(query.output[: len(query.output) - back]))
            for query in queries
            for back in reversed(range(query.want))
        ]
        self.tokens_run += len(weights)
        with np.errstate(divide="ignore"):
            return list(range(len(queries))), np.log(weights).astype(np.float32)

    def clear(self) -> None:
        """There is no cache."""

    def _weights(self, output: tuple[int, ...]) -> Sequence[float]:
        weights = self.script(output)
        if isinstance(weights, Mapping):
            return [weights.get(token, self.rest) for token in range(self.vocabulary.size)]
        return weights
