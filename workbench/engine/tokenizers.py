"""The bytes that each token of a tokenizer adds to a text.

A tokenizer's own `decode` cannot tell them: it turns part of a character into U+FFFD and trims
spaces. So the table is worked out from the tokenizer's pieces and its decoder's settings.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from workbench.errors import WorkbenchError

# Byte-level BPE prints a visible byte as itself, and the other 68 as U+0100 onward, in order.
_HIDDEN_BYTES = [*range(33), *range(127, 161), 173]
_PRINTED_TO_BYTE = {256 + i: byte for i, byte in enumerate(_HIDDEN_BYTES)}
_PRINTED_TO_BYTE |= dict.fromkeys(_HIDDEN_BYTES, 0xFFFF)
_FALLBACK_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


class TokenizerError(WorkbenchError, ValueError):
    """A tokenizer whose tokens have no fixed bytes, or that does not fit its model."""


class TokenTable(NamedTuple):
    tokens: list[bytes | None]  # None for a special or unused id
    end_ids: tuple[int, ...]
    drops_first_space: bool
    names: dict[int, str]  # the printed names of special ids


def read(tokenizer: Any) -> TokenTable:
    """The table of a Transformers, `tokenizers` or mlx-lm tokenizer, or of a processor.

    >>> from tokenizers import Tokenizer, decoders, models
    >>> tokenizer = Tokenizer(models.BPE({"a": 0, "Ġa": 1}, []))
    >>> tokenizer.decoder = decoders.ByteLevel()
    >>> read(tokenizer).tokens
    [b'a', b' a']
    """
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
    core = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(core, "get_added_tokens_decoder"):
        raise TokenizerError(
            f"a {type(tokenizer).__name__} is not a tokenizer that the workbench can read. "
            "Pass what transformers.AutoTokenizer.from_pretrained returns."
        )
    spell, drops_first_space = _spelling(core.decoder)
    ids = core.get_vocab(with_added_tokens=False)
    added = core.get_added_tokens_decoder()
    tokens: list[bytes | None] = [None] * (max([*ids.values(), *added], default=-1) + 1)
    for piece, token in ids.items():
        tokens[token] = spell(piece) or None
    special = {token for token, entry in added.items() if entry.special}
    special.update(getattr(tokenizer, "all_special_ids", ()))
    if (unknown := getattr(core.model, "unk_token", None)) in ids:
        special.add(ids[unknown])
    for token, entry in added.items():
        tokens[token] = spell(entry.content) or None
    for token in special:
        tokens[token] = None
    names = {token: core.id_to_token(token) for token in sorted(special)}
    return TokenTable(tokens, _end_ids(tokenizer), drops_first_space, names)


def id_list(ids: Any) -> list[int]:
    """A setting such as `eos_token_id`, which holds nothing, one id or several."""
    return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)


def _end_ids(tokenizer: Any) -> tuple[int, ...]:
    settings = (getattr(tokenizer, name, None) for name in ("eos_token_id", "eos_token_ids"))
    return tuple(sorted({token for ids in settings for token in id_list(ids)}))


def _spelling(decoder: Any) -> tuple[Callable[[str], bytes], bool]:
    """How a piece becomes bytes, and whether decoding drops the text's first space."""
    if decoder is None:
        raise TokenizerError(
            "this tokenizer has no decoder, so its tokens have no fixed bytes. "
            "Set one, such as tokenizers.decoders.ByteLevel()."
        )
    replacements: list[tuple[str, str]] = []
    byte_level = byte_fallback = drops_first_space = False
    for stage in _stages(json.loads(decoder.__getstate__())):
        match stage:
            case {"type": "ByteLevel"}:
                byte_level = True
            case {"type": "ByteFallback"}:
                byte_fallback = True
            case {"type": "Replace", "pattern": {"String": old}, "content": new}:
                replacements.append((old, new))
            case {"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme}:
                replacements.append((mark, " "))
                drops_first_space = scheme != "never"
            case {"type": "Strip", "content": " ", "start": 0 | 1 as start, "stop": 0}:
                drops_first_space = start == 1
            case {"type": "Fuse"}:
                pass
            case _:
                raise TokenizerError(
                    f"with a {stage['type']} decoder, tokens have no fixed bytes. "
                    "Use a model with a byte-level BPE or SentencePiece tokenizer."
                )

    def spell(piece: str) -> bytes:
        if byte_fallback and (found := _FALLBACK_BYTE.fullmatch(piece)):
            return bytes.fromhex(found[1])
        for old, new in replacements:
            piece = piece.replace(old, new)
        if byte_level:
            try:
                return piece.translate(_PRINTED_TO_BYTE).encode("latin-1")
            except UnicodeEncodeError:  # an added token, which is stored as plain text
                pass
        return piece.encode()

    return spell, drops_first_space


def _stages(decoder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if decoder["type"] == "Sequence":
        for inner in decoder["decoders"]:
            yield from _stages(inner)
    else:
        yield decoder
