"""A vocabulary's tables: what masks need to know of it, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.engine import arena
from workbench.engine.jit import Array
from workbench.engine.kernels import entries
from workbench.engine.kernels import layout as L

_HEAVY_SHARE = 50  # a first byte is heavy if one token in this many starts with it
_MOST_HEAVY = 6
_PLAIN_ASCII = [byte for byte in range(0x20, 0x80) if byte not in b'"\\']


class _Writer:
    def __init__(self, tokens: int) -> None:
        self.header = np.zeros(L.HEADER, np.int32)
        self.parts: list[NDArray[Any]] = [self.header]
        self.top = L.HEADER
        self.words = (tokens + 31) // 32

    def add(self, values: Any) -> int:
        self.parts.append(np.asarray(values, np.int32).ravel())
        self.top += len(self.parts[-1])
        return self.top - len(self.parts[-1])

    def add_list(self, values: Any) -> int:
        return self.add(np.append(np.size(values), values))

    def add_mask(self, tokens: NDArray[Any]) -> int:
        return self.add(_bitmap(tokens, self.words))

    def add_byte_table(self, tokens: NDArray[Any], byte: NDArray[Any]) -> int:
        byte = np.minimum(byte, 128).astype(np.uint8)
        order = np.argsort(byte, kind="stable")
        groups = np.split(tokens[order], np.searchsorted(byte[order], range(1, 129)))
        return self.add([self.add_mask(group) for group in groups])


def _bitmap(members: Any, words: int) -> Array:
    bits = np.zeros(32 * words, np.bool_)
    bits[members] = True
    return np.packbits(bits, bitorder="little").view(np.int32)


def _decode(spelling: bytes) -> tuple[str, str] | None:
    """The lowest and highest texts that a token can begin, or None if it begins no text."""
    for missing in range(4):
        texts = []
        for filler in (b"\x80", b"\xbf"):
            try:
                texts.append((spelling + filler * missing).decode())
            except UnicodeDecodeError:
                continue
        if len(texts) == 2:
            return texts[0], texts[1]
        if texts:  # The last character is at an edge of UTF-8, so claim nothing about it.
            return texts[0][:-1] + "\x80", texts[0][:-1] + "\U0010ffff"
    return None


def _add_characters(writer: _Writer, spellings: Sequence[bytes]) -> None:
    """Add the tables that see tokens as characters."""
    lengths = np.fromiter(map(len, spellings), np.int32, len(spellings))
    foreign = [token for token, spelling in enumerate(spellings) if not spelling.isascii()]
    decoded = {token: texts for token in foreign if (texts := _decode(spellings[token]))}
    lengths[foreign] = 0
    owners = np.fromiter(decoded, np.int32)
    lengths[owners] = [len(low) for low, _ in decoded.values()]
    writer.header[L.TEXTUAL] = writer.add_mask(lengths.nonzero()[0])

    horizon = writer.header[L.HORIZON] = lengths.max(initial=1)
    distinct = np.union1d(lengths, [0])
    masks = np.array([writer.add_mask((lengths <= n).nonzero()[0]) for n in distinct])
    by_length = np.searchsorted(distinct, range(horizon + 1), side="right") - 1
    writer.header[L.SHORT] = writer.add(masks[by_length])

    low, high = (
        np.frombuffer("".join(texts[end] for texts in decoded.values()).encode("utf-32-le"), "<i4")
        for end in (0, 1)
    )
    keys = (low.astype(np.int64) << 32 | high)[low >= 0x80]
    order = np.argsort(keys)
    listed = writer.add(np.repeat(owners, lengths[owners])[low >= 0x80][order])
    pieces, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    rows = [pieces >> 32, pieces & 0xFFFFFFFF, listed + starts, listed + starts + counts]
    writer.header[L.PIECES] = writer.add_list(np.column_stack(rows))


def _add_bytes(writer: _Writer, spellings: Sequence[bytes]) -> tuple[Array, Array]:
    """Add the tables that see tokens as bytes. Return their addresses, and those with a quote."""
    lengths = np.fromiter(map(len, spellings), np.int32, len(spellings))
    data = np.frombuffer(b"".join(spellings), np.uint8)
    ends = np.cumsum(lengths, dtype=np.int32)
    owner = np.repeat(np.arange(len(spellings), dtype=np.int32), lengths)
    place = np.arange(len(data), dtype=np.int32) - (ends - lengths)[owner]
    text = writer.add(np.insert(data.astype(np.int32), ends, -1))
    starts = (text + np.append(0, ends) + np.arange(len(spellings) + 1)).astype(np.int32)
    writer.header[L.SPELLINGS] = writer.add(starts)
    for table, chosen in ((L.FIRST, place == 0), (L.SECOND, place == 1), (L.LATER, place > 0)):
        writer.header[table] = writer.add_byte_table(owner[chosen], data[chosen])
    return starts, np.unique(owner[data == ord('"')])


def _build_trie(tables: Array, starts: Array, tokens: Array) -> int:
    rows = np.column_stack([starts[tokens], tokens, starts[tokens + 1] - 1, tokens]).ravel()
    if tables[L.ITEMS] + len(rows) > tables[L.STACK]:
        raise L.Full
    tables[tables[L.ITEMS] :][: len(rows)] = rows
    return entries.index(tables, len(tokens), 0)


def _add_tries(tables: Array, starts: Array, quoted: Array) -> None:
    spelled = (np.diff(starts) > 1).nonzero()[0].astype(np.int32)
    root = tables[L.TRIE] = _build_trie(tables, starts, spelled)
    tables[L.QUOTED_TRIE] = _build_trie(tables, starts, quoted)
    children = tables[root + L.CHILD] + L.NODE * np.arange(tables[root + L.LABEL] >> 8)
    children = children[tables[children + L.LABEL] & 255 < 128]
    below = tables[children + L.BEYOND] - tables[children + L.BELOW]
    order = np.argsort(-below)[:_MOST_HEAVY]
    heavy = children[order][below[order] * _HEAVY_SHARE > len(spelled)]
    arena.write(tables, tables[L.HEAVY], [len(heavy), *heavy])
    for even, exits in enumerate([range(129), b'"\\']):
        record = int(tables[L.PLAIN_SLICES]) + even * L.SLICE_END
        arena.write(
            tables, record + L.SLICE_NODE, [root, tables[L.PLAIN], even, *_bitmap(list(exits), 5)]
        )
        entries.index(tables, 0, record)


def build_tables(tokens: Sequence[bytes | None]) -> Array:
    spellings = [token or b"" for token in tokens]
    writer = _Writer(len(spellings))
    writer.header[L.TOKENS], writer.header[L.MASK_WORDS] = len(spellings), writer.words
    starts, quoted = _add_bytes(writer, spellings)
    _add_characters(writer, spellings)
    writer.header[L.HEAVY] = writer.add([0] * (1 + _MOST_HEAVY))
    writer.header[L.PLAIN] = writer.add([0, 0, *_bitmap(_PLAIN_ASCII, 4), L.ALL_HIGH])
    writer.header[L.PLAIN_SLICES] = writer.add([0] * (2 * L.SLICE_END))
    contents = np.concatenate(writer.parts)
    del writer
    size = arena.size_for(len(contents), 1 << 16)
    while True:
        tables = arena.create(size, contents)
        try:
            _add_tries(tables, starts, quoted)
        except L.Full:
            size *= 2
        else:
            tables.resize(tables[L.TOP], refcheck=False)
            return tables
