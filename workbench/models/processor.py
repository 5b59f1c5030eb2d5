"""A constraint as a logits processor, for those who keep their library's own `generate`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends import registry
from workbench.backends.protocol import Matcher
from workbench.constraints.python_types import as_constraint
from workbench.decoding.scoring import apply_mask
from workbench.engine.vocabulary import Vocabulary
from workbench.errors import MatcherError


class LogitsProcessor:
    """Keeps a matcher for each text seen in this generation, so rows may be reordered or rewound.

    A call in which no row extends such a text by an allowed token starts a new generation.
    """

    def __init__(self, constraint: Any, vocabulary: Vocabulary, backend: str = "native") -> None:
        self.constraint, self.vocabulary = as_constraint(constraint), vocabulary
        self.backend = backend
        self._compiled = registry.compile(self.constraint, vocabulary, backend)
        self._matchers: dict[int, Matcher | None] = {}  # None for a row that is over

    def reset(self) -> None:
        """Start anew. Only needed if the next prompt is the last one plus part of its answer."""
        self._matchers.clear()

    def __call__(self, input_ids: Any, logits: Any) -> Any:
        on_device = hasattr(input_ids, "cpu")
        ids = np.array(input_ids.cpu().numpy() if on_device else input_ids, np.int64, ndmin=2)
        matchers = self._follow(ids)
        masks = np.zeros((len(ids), self.vocabulary.words), np.int32)
        for matcher, words in zip(matchers, masks, strict=True):
            if matcher:
                matcher.fill_bitmask(words)
            else:
                for end in self.vocabulary.end_ids:
                    words.view(np.uint32)[end // 32] |= 1 << end % 32
        masked = apply_mask(logits.reshape(len(ids), -1), masks)
        possible = (masked > -np.inf).any(1).tolist()
        if any(matcher and not ok for matcher, ok in zip(matchers, possible, strict=True)):
            raise MatcherError(
                "No token is left: all that the constraint allows here were banned already, as "
                "min_new_tokens, bad_words_ids or no_repeat_ngram_size do. Drop that setting."
            )
        return masked.reshape(logits.shape)

    def _follow(self, ids: NDArray[np.int64]) -> list[Matcher | None]:
        matchers = [self._after(row) for row in ids]
        if not any(matchers):
            self.reset()
            matchers = [self._compiled.matcher() for _ in ids]
        self._matchers.update(zip((hash(row.tobytes()) for row in ids), matchers, strict=True))
        return matchers

    def _after(self, row: NDArray[np.int64]) -> Matcher | None:
        before = self._matchers.get(hash(row[:-1].tobytes()))
        if before is None or row[-1] in self.vocabulary.end_ids:
            return None
        matcher = before.fork()
        try:
            matcher.advance(int(row[-1]))
        except MatcherError:  # beam search fills its spare beams with masked tokens, at -inf
            return None
        return matcher


def logits_processor(
    constraint: Any, tokenizer: Any, *, backend: str = "native", end_ids: Iterable[int] = ()
) -> LogitsProcessor:
    """A processor for Transformers, llama-cpp-python (pass the `Llama`) or mlx-lm.

    It only masks. Their loop decides when to stop, so check the text with `constraint.matches`.

    >>> import workbench as wb
    >>> processor = logits_processor(wb.regex("b+"), Vocabulary([b"a", b"b", None], [2]))
    >>> processor(np.array([0, 0]), np.array([3.0, 1.0, 2.0])).tolist()
    [-inf, 1.0, -inf]
    """
    if isinstance(tokenizer, Vocabulary):
        vocabulary = tokenizer
    elif hasattr(tokenizer, "n_vocab"):
        from workbench.runtimes.llamacpp import read_vocabulary

        vocabulary = read_vocabulary(tokenizer)
    else:
        vocabulary = Vocabulary.from_tokenizer(tokenizer)
    return LogitsProcessor(constraint, vocabulary.with_ends(end_ids), backend)
