import random

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models

from benchmarks import vocabularies
from workbench.engine.tokenizers import TokenizerError, read

TEXTS = ['Hello,  world!\n\t{"a": [1, 2]}', "naïve 退款 🦙 \ufffd 𠮷", "x" * 70 + " " * 40 + "y"]


def spelled(table, ids):
    data = b"".join(table.tokens[token] for token in ids)
    return data.removeprefix(b" ") if table.drops_first_space else data


@pytest.mark.parametrize("name", vocabularies.NAMES)
def test_bytes_agree_with_the_tokenizer(name):
    tokenizer = vocabularies.tokenizer(name)
    table = read(tokenizer)
    assert len(table.tokens) == len(tokenizer)
    assert table.end_ids == (tokenizer.eos_token_id,)
    assert table.drops_first_space == (name in ("mistral", "t5"))
    for text in ["Hello, world! 12.5"] if name == "t5" else TEXTS:
        assert spelled(table, tokenizer.encode(text, add_special_tokens=False)) == text.encode()

    first = table.tokens.index(b"a")
    whole = [
        token
        for token, data in enumerate(table.tokens)
        if data and data.decode(errors="ignore").encode() == data
    ]
    ids = [first, *random.Random(0).sample(whole, 5000)]
    assert spelled(table, ids).decode() == tokenizer.backend_tokenizer.decode(ids)

    for token in tokenizer.all_special_ids:
        assert table.tokens[token] is None
        assert table.names[token] == tokenizer.convert_ids_to_tokens(token)


def test_bare_and_wrapped_tokenizers_give_the_same_tokens():
    from mlx_lm.tokenizer_utils import TokenizerWrapper

    tokenizer = vocabularies.tokenizer("smollm2")
    table = read(tokenizer)
    assert read(tokenizer.backend_tokenizer).tokens == table.tokens
    assert read(TokenizerWrapper(tokenizer, eos_token_ids=[0])) == table._replace(end_ids=(0, 2))


def test_added_tokens_and_unused_ids():
    tokenizer = Tokenizer(models.BPE({"a": 0, "Ã©": 1, "<unk>": 2, "b": 9}, [], unk_token="<unk>"))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([" é ", "退", AddedToken("<stop>", special=True)])
    table = read(tokenizer)
    for piece in ("a", "Ã©", " é ", "退"):
        token = tokenizer.token_to_id(piece)
        assert table.tokens[token] == tokenizer.decode([token]).encode()
    assert sorted(table.names.values()) == ["<stop>", "<unk>"]
    assert sum(data is not None for data in table.tokens) == 5


def test_a_fallback_byte_differs_from_the_replacement_character():
    tokenizer = Tokenizer(models.BPE({"<0xEF>": 0, "\ufffd": 1, "▁a▁b": 2}, []))
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    assert read(tokenizer) == ([b"\xef", b"\xef\xbf\xbd", b" a b"], (), False, {})


def test_what_has_no_fixed_bytes_is_refused():
    tokenizer = Tokenizer(models.WordPiece({"a": 0}))
    with pytest.raises(TokenizerError, match="no decoder"):
        read(tokenizer)
    tokenizer.decoder = decoders.WordPiece()
    with pytest.raises(TokenizerError, match="WordPiece"):
        read(tokenizer)
    with pytest.raises(TokenizerError, match="AutoTokenizer"):
        read("gpt2")
