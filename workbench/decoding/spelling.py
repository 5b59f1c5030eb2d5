"""Tokens for text that the model did not write itself: drafts, endings and given answers."""

from __future__ import annotations

from functools import cached_property, lru_cache

from workbench.engine.vocabulary import Vocabulary
from workbench.runtimes.base import Runtime


class Speller:
    def __init__(self, runtime: Runtime, vocabulary: Vocabulary) -> None:
        self._encode, self._vocabulary = runtime.encode, vocabulary
        self._spell = lru_cache(maxsize=1024)(self._spell_anew)

    def __call__(self, data: bytes, first: bool) -> tuple[int, ...] | None:
        """The usual tokens of exactly these bytes, else the fewest, or None if there are none.

        `first` says that they open the output, where a SentencePiece token loses a space.
        """
        if data and first and self._vocabulary.drops_first_space:
            spaced = self._spell(b" " + data)
            if spaced or data.startswith(b" "):
                return spaced
        return self._spell(data)

    def _spell_anew(self, data: bytes) -> tuple[int, ...] | None:
        text, spellings = data.decode(errors="ignore"), self._vocabulary.tokens
        # A SentencePiece tokenizer puts a space before any text. A line break can take that.
        for lead in ("", "\n") if self._vocabulary.drops_first_space else ("",):
            tokens, taken = self._encode(lead + text), b""
            for start in reversed(range(len(tokens))):
                if tokens[start] in self._vocabulary.end_ids or not spellings[tokens[start]]:
                    break
                taken = (spellings[tokens[start]] or b"") + taken
                if taken == data:
                    return tuple(tokens[start:])
        return self._fewest(data)

    def _fewest(self, data: bytes) -> tuple[int, ...] | None:
        best = {len(data): (0, -1, 0)}  # from an offset on: the count, first token, next offset
        for start in reversed(range(len(data))):
            ways = [
                (best[end][0] + 1, self._ids[data[start:end]], end)
                for end in range(start + 1, min(start + 32, len(data)) + 1)
                if end in best and data[start:end] in self._ids
            ]
            if ways:
                best[start] = min(ways)
        if 0 not in best:
            return None
        tokens, at = [], 0
        while at < len(data):
            _, token, at = best[at]
            tokens.append(token)
        return tuple(tokens)

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        ends = self._vocabulary.end_ids
        return {data: i for i, data in enumerate(self._vocabulary.tokens) if data and i not in ends}
