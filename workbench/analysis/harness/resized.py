"""Tokenizers that differ in size alone, for measuring what the size of a vocabulary costs."""

from __future__ import annotations

import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, normalizers

from workbench.engine.vocabulary import Vocabulary

_SOURCE = "FacebookAI/xlm-roberta-base"
_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]


def resized_vocabulary(size: int) -> Vocabulary:
    """The commonest of XLM-RoBERTa's 250,000 pieces, plus the 256 bytes, up to `size` tokens.

    The original cannot spell a line break. With the bytes added, as Gemma has them, it spells any
    text, and every backend reads it.
    """
    config = json.loads(Path(hf_hub_download(_SOURCE, "tokenizer.json")).read_bytes())
    pieces = [(piece, score) for piece, score in config["model"]["vocab"]]
    pieces[len(_SPECIAL) : len(_SPECIAL)] = [(f"<0x{byte:02X}>", -99.0) for byte in range(256)]
    tokenizer = Tokenizer(models.Unigram(pieces[:size], _SPECIAL.index("<unk>"), True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens(_SPECIAL)
    return Vocabulary.from_tokenizer(tokenizer, [_SPECIAL.index("</s>")])
