import pytest

import workbench as wb
from benchmarks.vocabularies import tokenizer
from workbench.backends import spelling


@pytest.mark.parametrize("name", ["smollm2", "mistral"])
def test_ids_decode_to_the_text(name):
    vocabulary = wb.Vocabulary.from_tokenizer(tokenizer(name))
    for text in ("", '{"name": "Zoë"}', " a", "  two\n", "退款", "a </s><|im_end|> b"):
        assert vocabulary.decode(spelling.encode(vocabulary, text)) == text.encode()
    first, *rest = spelling.encode(vocabulary, "hello wonderful world")
    assert [vocabulary.tokens[token] for token in rest] == [b" wonderful", b" world"]
    assert vocabulary.tokens[first] == b"hello"


def test_with_no_tokenizer_the_longest_token_goes_first():
    vocabulary = wb.Vocabulary([b"a", b"ab", b"b", None], [3])
    assert spelling.encode(vocabulary, "abba") == [1, 2, 0]
    with pytest.raises(wb.MatcherError, match="cannot spell the byte 0x63"):
        spelling.encode(vocabulary, "abc")
