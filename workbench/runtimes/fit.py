"""A tokenizer's vocabulary, checked against the model that it is used with."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from workbench.engine.tokenizers import TokenizerError
from workbench.engine.vocabulary import Vocabulary


def fitted(tokenizer: Any, width: int, end_ids: Iterable[int]) -> Vocabulary:
    """The vocabulary for a model with `width` logits whose settings name `end_ids`."""
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    ends = [token for token in end_ids if 0 <= token < width]
    # Models pad their output layer to a round size, which adds a few percent at most.
    spare = width - vocabulary.size
    if (
        any(vocabulary.tokens[width:])
        or max(ends, default=0) >= vocabulary.size
        or spare > max(1024, width // 10)
    ):
        raise TokenizerError(
            f"The tokenizer does not fit the model: it has {vocabulary.size:,} tokens, and the "
            f"model scores {width:,}. Load both from the same name or folder."
        )
    return vocabulary.with_ends(ends)
