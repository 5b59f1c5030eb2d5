import random
import re

import pydantic
import pytest

import workbench as wb
from tests.constraints.notations import assert_same_language, generates, walk
from workbench.grammar.nodes import Words
from workbench.grammar.walk import descendants

NESTED = 'start: "a" start "b" | "ab"'


@pytest.mark.parametrize(
    ("build", "pattern"),
    [
        (lambda: wb.regex("a.*") & wb.regex("[ab]*b"), "a[ab]*b"),
        (lambda: wb.regex("[ab]+") - wb.choice(["a", "ab"]), "(?!ab?$)[ab]+"),
        (lambda: wb.gbnf('root ::= x+\nx ::= "a" | "bb"') - wb.regex(".*aa.*"), "(?!.*aa)(a|bb)+"),
        (lambda: wb.cfg(NESTED) & wb.choice(["aabb", "aab", "ab"]), "aabb|ab"),
        (lambda: (wb.choice(["aabb"]) | wb.choice(["aab", "b"])) - wb.cfg(NESTED), "aab|b"),
        (lambda: (wb.regex("a+") | wb.regex("b+")) & wb.regex(".{2,3}"), "a{2,3}|b{2,3}"),
    ],
)
def test_the_result_is_exact(build, pattern):
    constraint, judge = build(), re.compile(pattern).fullmatch
    assert_same_language(constraint, judge, "ab", 6, random.Random(0))
    assert_same_language(constraint, constraint.matches, "ab", 6, random.Random(0))


def test_a_union_takes_anything_and_keeps_the_sources():
    right = wb.cfg(NESTED)
    union = wb.regex("b+") | right
    assert_same_language(union, union.matches, "ab", 6, random.Random(0))
    for constraint in (union, right):
        words = [node for node in descendants(constraint.grammar) if isinstance(node, Words)]
        assert {constraint.text[slice(*node.source)] for node in words} == {'"a"', '"b"', '"ab"'}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: wb.cfg(NESTED) & wb.regex("a.*"), "cannot be enforced"),
        (lambda: wb.regex(".*") - wb.cfg('start: "a"\n%ignore " "'), "cannot be enforced"),
        (lambda: wb.regex(".*") - wb.json_schema({"type": "integer"}), "cannot be enforced"),
        (lambda: wb.regex("a+") & wb.regex("b+"), "no text matches"),
        (lambda: wb.regex("a+") & wb.regex("[ab]*a[ab]{20}"), "&: past the limit"),
        (lambda: wb.choice(["a"]) - wb.regex("a+"), "no text matches"),
    ],
)
def test_refusals(build, cause):
    with pytest.raises(wb.ConstraintError, match=cause):
        build()


def test_schemas_keep_their_own_references():
    def bounded(keyword, bound):
        return wb.json_schema(
            {"$defs": {"n": {"type": "integer", keyword: bound}}, "$ref": "#/$defs/n"}
        )

    low, high = bounded("minimum", 3), bounded("maximum", 6)
    for constraint, expected in [
        (low & high, [3, 4, 5, 6]),
        (high - low, [0, 1, 2]),
        ((low - high) | (high - low), [0, 1, 2, 7, 8]),
        (low & high & bounded("multipleOf", 2), [4, 6]),
    ]:
        for accepts in (constraint.matches, generates(constraint)):
            assert [number for number in range(9) if accepts(str(number))] == expected


def test_schemas_keep_their_own_drafts():
    old = {"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 3}
    constraint = wb.json_schema({"type": "integer"}) & wb.json_schema(
        old | {"exclusiveMinimum": True}
    )
    assert [generates(constraint)(text) for text in "34"] == [False, True]


def test_values_come_from_the_side_that_has_them():
    class Point(pydantic.BaseModel):
        x: int

    assert (wb.regex("[0-9]{2}") & int).parse("42") == 42
    assert (wb.json_schema({"required": ["x"]}) & Point).parse('{"x": 1}') == Point(x=1)
    either = wb.choice(["none"]) | Point
    assert (either.parse("none"), either.parse('{"x": 1}')) == ("none", Point(x=1))
    rng = random.Random(0)
    assert all(either.matches(walk(either, rng)) for _ in range(10))
