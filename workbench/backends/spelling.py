"""Text as token ids, spelled as the vocabulary's own tokenizer would wherever it is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.errors import MatcherError

if TYPE_CHECKING:
    from workbench.engine.vocabulary import Vocabulary

T = TypeVar("T")
Tokenize = Callable[[str], Sequence[int]]


class _Same:
    """Equal for the copies that `with_ends` makes, without hashing every token."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.key = vocabulary, (id(vocabulary.tokens), vocabulary.end_ids)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.key == other.key


def per_vocabulary(build: Callable[[Vocabulary], T]) -> Callable[[Vocabulary], T]:
    """Remember what `build` gives for the last few vocabularies."""
    cached = lru_cache(maxsize=4)(lambda same: build(same.vocabulary))
    return wraps(build)(lambda vocabulary: cached(_Same(vocabulary)))


def core_tokenizer(vocabulary: Vocabulary) -> Any:
    """The `tokenizers.Tokenizer` behind a vocabulary, or None."""
    source = getattr(vocabulary.tokenizer, "tokenizer", vocabulary.tokenizer)
    core = getattr(source, "backend_tokenizer", source)
    return core if hasattr(core, "to_str") else None


def encode(vocabulary: Vocabulary, text: str) -> list[int]:
    """Ids that `vocabulary.decode` turns into `text`."""
    hidden_space = vocabulary.drops_first_space and text.startswith(" ")
    return spell(vocabulary, (" " + text if hidden_space else text).encode())


def spell(vocabulary: Vocabulary, data: bytes, tokenize: Tokenize | None = None) -> list[int]:
    """Ids whose bytes join to exactly `data`: those of `tokenize` if they do, else the longest."""
    core = core_tokenizer(vocabulary)
    if tokenize or core is not None:
        # SentencePiece puts a space before the text. A lead that merges with nothing takes it.
        text = ("\x02" if vocabulary.drops_first_space else "") + data.decode(errors="replace")
        ids = tokenize(text) if tokenize else core.encode(text, add_special_tokens=False).ids
        pieces = [
            None if token in vocabulary.end_ids else vocabulary.tokens[token] for token in ids
        ]
        first, length = len(ids), 0
        while first and length < len(data) and (piece := pieces[first - 1]):
            first, length = first - 1, length + len(piece)
        if b"".join(filter(None, pieces[first:])) == data:
            return list(ids[first:])
    return _longest_first(vocabulary, data)


def _longest_first(vocabulary: Vocabulary, data: bytes) -> list[int]:
    table, longest = ids_by_bytes(vocabulary)
    ends = {len(data): 0}  # for each offset from which the rest can be spelled, its token's end
    for start in reversed(range(len(data))):
        for end in range(min(len(data), start + longest), start, -1):
            if end in ends and data[start:end] in table:
                ends[start] = end
                break
    if 0 not in ends:
        byte = next(byte for byte in data if bytes([byte]) not in table)
        raise MatcherError(f"The vocabulary cannot spell the byte {byte:#04x}.")
    ids, start = [], 0
    while start < len(data):
        ids.append(table[data[start : ends[start]]][-1])  # byte fallback ids come before the usual
        start = ends[start]
    return ids


@per_vocabulary
def ids_by_bytes(vocabulary: Vocabulary) -> tuple[dict[bytes, list[int]], int]:
    """The ids of each text token, and the length of the longest."""
    table: dict[bytes, list[int]] = {}
    ends = set(vocabulary.end_ids)
    for token, piece in enumerate(vocabulary.tokens):
        if piece and token not in ends:
            table.setdefault(piece, []).append(token)
    return table, max(map(len, table), default=0)
