"""The matcher of unconstrained text."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import NDArray

from workbench.engine.vocabulary import Vocabulary
from workbench.errors import MatcherError


class FreeText:
    """Allows every token but the special ones that end nothing. It has no state."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._allowed = np.zeros(32 * vocabulary.words, np.bool_)
        self._allowed[: vocabulary.size] = [token is not None for token in vocabulary.tokens]
        self._allowed[list(vocabulary.end_ids)] = True
        self._words = np.packbits(self._allowed, bitorder="little").view(np.int32)

    def matcher(self) -> Self:
        return self

    fork = matcher

    def fill_bitmask(self, words: NDArray[np.int32]) -> None:
        words[: len(self._words)], words[len(self._words) :] = self._words, 0

    def advance(self, token: int) -> None:
        if not (0 <= token < len(self._allowed) and self._allowed[token]):
            raise MatcherError(f"Token {token} is special or unused, so it is no part of a text.")

    def is_accepting(self) -> bool:
        return True

    def rollback(self, n: int = 1) -> None:
        """There is nothing to take back."""
