"""Write a small Llama-style model, such as SmolLM2, as a GGUF file.

It lets llama.cpp run the very weights that the other runtimes load. Other architectures and
tokenizers need llama.cpp's own converter.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal

from workbench.errors import require
from workbench.runtimes.base import ModelError

_SMOLLM_SPLITS = ["Digits", "ByteLevel"]


def write_gguf(
    weights: Any, tokenizer: Any, path: Path, kind: Literal["f32", "f16", "q8_0"]
) -> None:
    """`weights` and `tokenizer` are Transformers'. The file appears whole or not at all."""
    gguf, config = require("gguf"), weights.config
    described = json.loads(tokenizer.backend_tokenizer.to_str())
    splits = described["pre_tokenizer"] or {}
    splits = [stage["type"] for stage in splits.get("pretokenizers", [splits]) if stage]
    plain = config.model_type == "llama" and config.rope_parameters["rope_type"] == "default"
    if not plain or splits not in (_SMOLLM_SPLITS, ["ByteLevel"]):
        raise ModelError(
            f"{weights.name_or_path} is not built like SmolLM2. "
            "Convert it with llama.cpp's convert_hf_to_gguf.py."
        )
    unfinished = path.with_name(path.name + ".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_pre("smollm" if splits == _SMOLLM_SPLITS else "gpt-2")
    _add_tokenizer(gguf, writer, tokenizer, described["model"]["merges"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in weights.named_parameters():
        values = parameter.detach().float().cpu().numpy()
        if ".q_proj." in name or ".k_proj." in name:
            # Transformers rotates a head's two halves against each other; llama.cpp, neighbours.
            halves = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = gguf.GGMLQuantizationType[kind.upper() if values.ndim == 2 else "F32"]
        target = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(target, gguf.quantize(values, stored), raw_dtype=stored)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _add_tokenizer(gguf: Any, writer: Any, tokenizer: Any, merges: list[list[str]]) -> None:
    kinds = [gguf.TokenType.NORMAL] * len(tokenizer)
    for token, added in tokenizer.added_tokens_decoder.items():
        kinds[token] = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(bool(tokenizer.encode("")))
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)
