"""Real tokenizers for benchmarks and tests, by short name.

The Llama 3 and Mistral files are data in their makers' packages, `llama-models` and
`mistral-common`. The Makefile unpacks those beside the environment's packages, without their
dependencies, where nothing imports them. The others come from the Hugging Face hub.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

ON_HUB = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "t5": "google/flan-t5-small",
}
FILES = Path(sys.prefix, "share", "tokenizers")


def _llama3() -> Any:
    from transformers import PreTrainedTokenizerFast
    from transformers.convert_slow_tokenizer import TikTokenConverter

    named = {
        0: "<|begin_of_text|>",
        1: "<|end_of_text|>",
        6: "<|start_header_id|>",
        7: "<|end_header_id|>",
        9: "<|eot_id|>",
    }
    special = [named.get(i, f"<|reserved_special_token_{i}|>") for i in range(256)]
    ranks = FILES / "llama_models/llama3/tokenizer.model"
    converted = TikTokenConverter(str(ranks), extra_special_tokens=special).converted()
    return PreTrainedTokenizerFast(
        tokenizer_object=converted, bos_token=named[0], eos_token=named[9]
    )


def _mistral() -> Any:
    from transformers import LlamaTokenizer

    with tempfile.TemporaryDirectory() as folder:
        pieces = FILES / "mistral_common/data/tokenizer.model.v1"
        shutil.copy(pieces, Path(folder, "tokenizer.model"))
        return LlamaTokenizer.from_pretrained(folder)


def _tekken() -> Any:
    from transformers.integrations.mistral import convert_tekken_tokenizer

    # The file leaves the names of its control tokens to mistral-common, so they are added here.
    names = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>"]
    tekken = json.loads((FILES / "mistral_common/data/tekken_240911.json").read_bytes())
    tekken["special_tokens"] = [{"rank": i, "token_str": name} for i, name in enumerate(names)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tekken.json")
        file.write_text(json.dumps(tekken))
        return convert_tekken_tokenizer(str(file))


PACKAGED = {"llama3": _llama3, "mistral": _mistral, "tekken": _tekken}
NAMES = (*PACKAGED, *ON_HUB)


@cache
def tokenizer(name: str = "llama3") -> Any:
    """The Transformers tokenizer with one of `NAMES`."""
    from transformers import AutoTokenizer

    return PACKAGED[name]() if name in PACKAGED else AutoTokenizer.from_pretrained(ON_HUB[name])
