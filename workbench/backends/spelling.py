"""Text as token ids, spelled as the vocabulary's own tokenizer would wherever it is known."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from workbench.errors import MatcherError

if TYPE_CHECKING:
    from workbench.engine.vocabulary import Vocabulary


def core_tokenizer(vocabulary: Vocabulary) -> Any:
    """The `tokenizers.Tokenizer` behind a vocabulary, or None."""
    source = getattr(vocabulary.tokenizer, "tokenizer", vocabulary.tokenizer)
    core = getattr(source, "backend_tokenizer", source)
    return core if hasattr(core, "to_str") else None


def encode(vocabulary: Vocabulary, text: str) -> list[int]:
    """Ids that `vocabulary.decode` turns into `text`."""
    hidden_space = vocabulary.drops_first_space and text.startswith(" ")
    return spell(vocabulary, (" " + text if hidden_space else text).encode())


def spell(vocabulary: Vocabulary, data: bytes) -> list[int]:
    """Ids whose bytes join to exactly `data`."""
    if (core := core_tokenizer(vocabulary)) is not None:
        # SentencePiece puts a space before the text. A lead that merges with nothing takes it.
        lead = "\x02" if vocabulary.drops_first_space else ""
        ids = core.encode(lead + data.decode(errors="replace"), add_special_tokens=False).ids
        first, length = len(ids), 0
        while first and length < len(data) and (piece := vocabulary.tokens[ids[first - 1]]):
            first, length = first - 1, length + len(piece)
        if b"".join(vocabulary.tokens[token] or b"" for token in ids[first:]) == data:
            return list(ids[first:])
    return _longest_first(vocabulary, data)


def _longest_first(vocabulary: Vocabulary, data: bytes) -> list[int]:
    table, longest = ids_by_bytes(vocabulary)
    ids, start = [], 0
    while start < len(data):
        ends = range(min(len(data), start + longest), start, -1)
        end = next((end for end in ends if data[start:end] in table), None)
        if end is None:
            raise MatcherError(f"The vocabulary cannot spell the byte {data[start]:#04x}.")
        ids.append(table[data[start:end]][-1])
        start = end
    return ids


@lru_cache(maxsize=4)
def ids_by_bytes(vocabulary: Vocabulary) -> tuple[dict[bytes, list[int]], int]:
    """The ids of each text token, and the length of the longest."""
    table: dict[bytes, list[int]] = {}
    ends = set(vocabulary.end_ids)
    for token, piece in enumerate(vocabulary.tokens):
        if piece and token not in ends:
            table.setdefault(piece, []).append(token)
    return table, max(map(len, table), default=0)
