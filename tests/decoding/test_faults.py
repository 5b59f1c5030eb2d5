"""Faults that users of constrained decoding report. The numbers are rows of cases/runtime.md."""

import json
import math
import pickle
from collections import Counter

import numpy as np
import pytest

import workbench as wb
from workbench.backends import registry
from workbench.decoding.options import OptionError

JSON = [*'{}[]":, \n', *"abcn01", "true", "false"]
PAIR = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "string"}},
    "required": ["a", "b"],
    "additionalProperties": False,
}
BYTES = [bytes([byte]) for byte in range(256)]


def saying(*tokens):
    """A script that wants these tokens in order, and then the end."""
    spelled = [t if isinstance(t, bytes) else t.encode() for t in tokens]

    def script(output):
        return {spelled[len(output)] if len(output) < len(tokens) else None: 1}

    extra = sorted(set(spelled) - set(BYTES))
    ids = {token: i for i, token in enumerate([*BYTES, *extra, None])}
    vocabulary = wb.Vocabulary(list(ids), [ids[None]])
    return wb.from_script(vocabulary, lambda output: {ids[t]: 1 for t in script(output)})


def test_row_1_whitespace_is_bounded(scripted):
    model = scripted(JSON, {" ": 9, "\n": 8, '"': 2, ",": 1, "}": 1})
    model.runtime.script = lambda output, usual=model.runtime.script: (
        {JSON.index('"'): 1} if output and output[-1] == JSON.index('"') else usual(output)
    )
    assert json.loads(model("", wb.json_schema(PAIR))) == {"a": 0, "b": ""}


@pytest.mark.parametrize("backend", ["native", "llguidance"])
def test_row_1_a_loop_names_its_field_and_a_bound(backend):
    model = saying(*'{"a":1', *"0" * 99)
    with pytest.raises(wb.TruncatedError, match=r"field #?/a .*#/properties/a.*maximum"):
        model("", wb.json_schema(PAIR), backend, max_tokens=12)


def test_row_2_a_cut_off_is_an_error_with_the_text(gpt2):
    with pytest.raises(wb.TruncatedError, match="max_tokens=3") as caught:
        gpt2("An object:", wb.json_schema(PAIR), max_tokens=3)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.text.startswith("{") and error.text == error.trace.text
    assert (len(error.trace), error.trace.finish) == (3, "truncated")


def test_row_3_every_end_id_ends_only_a_complete_text(scripted):
    model = scripted(JSON, {"<end1>": 9, "a": 2, '"': 1}, ends=2)
    out = model("", wb.regex('"a{2}"a?'))
    assert (out, out.trace.label(out.trace.tokens[-1])) == ('"aa"', "<end1>")
    assert wb.Generator(model, wb.regex("a+"), end_ids=[JSON.index("b")]).vocabulary.end_ids == (
        JSON.index("b"),
        *model.vocabulary.end_ids,
    )


@pytest.mark.parametrize("backend", registry.names()[:4])
def test_row_4_spare_logits_are_never_picked(backend):
    model = wb.from_script(wb.Vocabulary([*BYTES, None], [256]), lambda _: [1] * 257 + [99] * 70)
    out = model("", wb.regex("[a-z]{5}"), backend, temperature=1, seed=0)
    assert max(out.trace.tokens) <= 256
    assert out.trace[0].kept_mass == pytest.approx(26 / (257 + 99 * 70), rel=1e-4)


def test_row_6_every_offered_token_can_be_taken(vocabulary):
    matcher = wb.compile(wb.regex(r"\d{1,2}(é|退)?"), vocabulary).matcher()
    random, words = np.random.default_rng(0), np.zeros(vocabulary.words, np.int32)
    for _ in range(8):
        matcher.fill_bitmask(words)
        offered = vocabulary.allowed(words).tolist()
        for token in offered:
            matcher.fork().advance(token)
        matcher.advance(random.choice(offered))
    assert offered == list(vocabulary.end_ids)


@pytest.mark.parametrize("first", [" yes", "yes", " "])
def test_row_7_the_first_space_is_dropped_from_mask_and_text(scripted, first):
    model = scripted([" yes", "yes", " ", " no", "no"], {first: 1}, drops_first_space=True)
    out = model("", wb.regex("yes( no)?"), trace="full")
    assert out.trace.label(out.trace.tokens[0]) == first
    assert out in ("yes", "yes no")
    assert model("", wb.choice([" no"])) == " no"


@pytest.mark.parametrize(
    ("prompt", "says", "reasoning"),
    [
        ("Q", ["4", "2"], None),
        ("Q", ["<think>", "hm 7", "</", "think>\n4", "2"], "hm 7"),
        ("Q<think>\n", ["hm", "</think>", "\n\n", "42"], "hm"),
        ("Q<think>\n</think>\n", ["42", "<think>"], None),
    ],
)
def test_row_8_only_the_answer_is_constrained(prompt, says, reasoning):
    thinking = wb.Reasoning(start="<think>", end="</think>")
    ask = wb.Generator(saying(*says), wb.regex("[0-9]{2}").parsed_by(int), reasoning=thinking)
    out = ask(prompt)
    assert (out, out.value, out.reasoning) == ("42", 42, reasoning)
    assert "".join(ask.stream(prompt)) == "42"


def test_row_8_reasoning_that_never_ends():
    model = saying(*"a" * 4, *(bytes([b]) for b in "退".encode()), *"a" * 30)
    with pytest.raises(wb.TruncatedError, match="still reasoning"):
        wb.Generator(model, bool, reasoning=wb.Reasoning("A:"))("", max_tokens=20)
    out = wb.Generator(model, wb.choice(["x", "y"]), reasoning=wb.Reasoning("A:", budget=5))("")
    assert (out.reasoning, out) == ("aaaa退", "x")
    assert [step.origin for step in out.trace[7:9]] == ["budget", "budget"]


def test_row_8_markers_may_be_special_tokens():
    vocabulary = wb.Vocabulary([b"a", b"1", None, None], [3], names={2: "[/T]", 3: "<end>"})
    model = wb.from_script(vocabulary, lambda output: {(0, 2, 1, 3)[min(len(output), 3)]: 1})
    out = wb.Generator(model, int, reasoning=wb.Reasoning("[/T]"))("a")
    assert (out.reasoning, out.value) == ("a", 1)


def test_row_9_the_constraint_outranks_a_minimum_length(scripted):
    model = scripted(["True", "1"], {"<end>": 9, "True": 1, "1": 1})
    assert model("", bool, min_tokens=20) == "True"
    assert model("", int, min_tokens=3) == "111"


def test_row_9_a_stop_string_or_a_ban_that_conflicts_is_named():
    model = saying(*"[1,2]")
    with pytest.raises(wb.TruncatedError, match="stop="):
        model("", list[int], stop=",")

    def ban(tokens, logits):
        logits[ord("[")] = -math.inf
        return logits

    with pytest.raises(wb.GenerationError, match="Lift the ban"):
        wb.Generator(model, list[int], processor=ban)("")


def test_row_10_it_stops_when_nothing_is_legal_and_not_before(scripted):
    assert saying(*"[1]", " and so on")("", list[int]) == "[1]"
    model = scripted(["1", "2"], {"1": 1, "2": 1, "<end>": 1})
    outs = model.batch([""] * 30, wb.choice(["1", "12"]), temperature=1, seed=0)
    assert set(outs) == {"1", "12"}


def test_row_12_characters_that_span_tokens(gpt2, scripted):
    out = gpt2("Write:", wb.regex("[🦙🦚][𠮷𠮶]"), trace="full")
    assert len(out) == 2 and len(out.trace) > 4
    model = scripted([b"\xef", b"\xbf", b"\xbd", "\ufffd", b"\xff"], {b"\xff": 9, b"\xef": 2})
    assert model("", wb.regex("\ufffd"), trace="full").trace.tokens == [0, 1, 2, 5]


def test_row_13_control_tokens_are_masked_but_their_names_are_text(model):
    string = wb.json_schema({"type": "string"})
    trace = wb.trace(model, "Hi", string, '"<|im_end|>"')
    assert trace.finish == "complete"
    assert set(trace.tokens[:-1]).isdisjoint(model.vocabulary.names)
    for special in model.vocabulary.names:
        with pytest.raises(wb.GenerationError, match="mask forbids"):
            trace.branch(1, special)


def test_row_14_nothing_is_cached_across_vocabularies_or_field_orders(scripted):
    pattern = wb.regex("a+")
    for tokens in (["a", "b"], ["b", "a"]):
        assert scripted(tokens, {"b": 9, "<end>": 2, "a": 1})("", pattern) == "a"
    fields = {"a": {"const": 0}, "b": {"const": 1}}
    schemas = [
        PAIR | {"properties": dict(pairs)} for pairs in (fields.items(), reversed(fields.items()))
    ]
    ask = wb.Generator(scripted(JSON, {'"': 1}))
    outs = ask.batch(["", ""], map(wb.json_schema, schemas))
    assert [list(out.value) for out in outs] == [["a", "b"], ["b", "a"]]


def test_row_17_top_k_comes_after_the_mask(scripted):
    model = scripted(["a", "b", "c"], {"a": 0.6, "b": 0.39, "c": 0.01})
    step = model("", wb.regex("c+"), temperature=1, top_k=1, max_tokens=1, on_limit="close").trace[
        0
    ]
    assert (step.probability, step.masked_probability) == pytest.approx((0.01, 1), abs=1e-5)


def test_row_18_a_stream_gives_whole_characters():
    model = saying("a", *(bytes([b]) for b in "🦙".encode()), "b", "S", "T", "x", "S", "TOP", "c")
    assert list(model.stream("", stop="STOP", draft=False)) == ["a", "🦙", "b", "STx"]
    assert model("", stop="STOP") == "a🦙bSTx"


def test_row_19_drafts_change_nothing_but_the_passes(gpt2):
    prompt = '{"a": 1, "b": "one"}\n{"a": 2, "b": "two"}\n{"a": 3, "b": "three"}\n'
    results = []
    for draft in (False, True):
        before = gpt2.runtime.passes
        out = gpt2(prompt, wb.json_schema(PAIR), draft=draft)
        results.append((out.trace.tokens, gpt2.runtime.passes - before))
    (plain, slow), (drafted, quick) = results
    assert drafted == plain and quick <= slow / 2


def test_row_19_drafts_leave_frequencies_and_the_limit_alone(scripted):
    model = scripted(
        ["a", "b", "ab", "0", "1"], lambda text: {"a": 1, "b": 1, "ab": 3, "0": 1, "1": 1}
    )
    ask = wb.Generator(model, wb.regex("abab[01]"))
    plain, drafted = (
        ask.batch([""] * 1000, temperature=1, seed=0, draft=draft, batch_size=4)
        for draft in (False, True)
    )
    assert [out.trace.tokens for out in drafted] == [out.trace.tokens for out in plain]
    assert any(step.drafted for out in drafted for step in out.trace)
    lengths = Counter(len(out.trace) for out in drafted)
    assert [lengths[n] / 1000 for n in (4, 5, 6)] == pytest.approx(
        [9 / 16, 6 / 16, 1 / 16], abs=0.05
    )
    with pytest.raises(wb.TruncatedError) as caught:
        ask("", max_tokens=2)
    assert caught.value.text == "abab"


def test_row_21_every_path_carries_the_constraint(scripted):
    model = scripted(["Well, ", "yes", "no"], {"Well, ": 99, "no": 1})
    ask = wb.Generator(model, wb.choice(["yes", "no"]))
    assert [ask(""), *ask.batch(["", "x"]), "".join(ask.stream(""))] == ["no"] * 4


def test_row_22_a_draft_across_the_marker_is_taken_back():
    model = saying("x", "y", "END", "2", "7")
    ask = wb.Generator(model, wb.regex("[0-9]{2}"), reasoning=wb.Reasoning("END"))
    # The prompt invites the draft "x y END 1 1", of which the last two are wrong.
    drafted, plain = (ask("xyEND11 xyEND11 ", draft=draft) for draft in (True, False))
    assert drafted == plain == "27"
    assert drafted.trace[2].drafted
    assert [s.allowed for s in drafted.trace] == [s.allowed for s in plain.trace]


def test_row_23_a_backend_that_fails_or_lies_ends_with_the_text(monkeypatch):
    model = saying(*"12x")
    monkeypatch.setattr(
        registry,
        "load",
        lambda _, load=registry.load: lambda c, v: load("native")(wb.regex(".*"), v),
    )
    stream = model.stream("", int)
    with pytest.raises(wb.GenerationError, match="does not match") as caught:
        list(stream)
    assert caught.value.text == stream.text == "12x" and stream.output is None


def test_row_25_one_legal_token_leaves_every_number_finite(scripted):
    step = scripted(["a", "b"], {"a": 1, "b": 0})("", wb.regex("a"), trace="full").trace[0]
    numbers = [step.log_kept, step.entropy, step.masked_entropy, *step.top.logprobs.tolist()]
    json.dumps(numbers + step.top_allowed.logprobs.tolist(), allow_nan=False)
    assert step.top_allowed.ids.tolist() == [0] and step.masked_entropy == 0


def test_row_26_a_trace_scores_a_whole_option_with_its_end(scripted):
    table = {
        "": {"a": 0.6, "c": 0.4},
        "a": {"b": 0.1, "c": 0.9},
        "ab": {"<end>": 0.5, "a": 0.5},
        "c": {"<end>": 0.9, "a": 0.1},
    }
    model, labels = scripted("abc", lambda text: table.get(text, {})), wb.choice(["ab", "c"])
    assert model("", labels) == "ab"
    whole = [math.prod(s.probability for s in wb.trace(model, "", labels, t)) for t in ("ab", "c")]
    assert whole == pytest.approx([0.03, 0.36], abs=1e-4)


@pytest.mark.parametrize("weight", [math.nan, math.inf])
def test_bad_logits_are_named(scripted, weight):
    for temperature in (0, 1):
        with pytest.raises(wb.GenerationError, match="NaN"):
            scripted("ab", {"a": weight})("", wb.regex("[ab]"), temperature=temperature)


def test_a_byte_that_no_token_spells_is_named(scripted):
    with pytest.raises(wb.GenerationError, match="b'z'.*no token") as caught:
        scripted("ab", {})("", wb.regex("az"))
    assert caught.value.text == "a"


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 0},
        {"max_tokens": 1.5},
        {"temperature": -1},
        {"temperature": math.nan},
        {"top_p": 0},
        {"top_k": -1},
        {"seed": "x"},
        {"stop": ""},
        {"on_limit": "cut"},
        {"num_beams": 2},
    ],
    ids=str,
)
def test_a_bad_option_is_named(scripted, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        scripted("a", {})("", **options)
