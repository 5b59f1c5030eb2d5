"""Number grammars against exact arithmetic."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest

import workbench as wb
from workbench.engine.automaton import Automaton

TESTS = {
    "minimum": lambda x, bound: x >= bound,
    "maximum": lambda x, bound: x <= bound,
    "exclusiveMinimum": lambda x, bound: x > bound,
    "exclusiveMaximum": lambda x, bound: x < bound,
    "multipleOf": lambda x, step: x % step == 0,
}


def accepts(schema):
    return Automaton(wb.json_schema(schema).grammar).matches


def test_random_ranges():
    rng = random.Random(1)

    def decimal():
        return Decimal(rng.choice([0, 1, 9, 10, 99, 100, 105, rng.randrange(3000)])).scaleb(
            rng.choice([0, 0, -1, -2, -4, 1])
        ) * rng.choice([1, 1, -1])

    agreed = 0
    for _ in range(300):
        schema = {name: float(decimal()) for name in rng.sample(list(TESTS)[:4], rng.randint(1, 2))}
        if rng.random() < 0.4:
            schema["multipleOf"] = rng.choice([0.01, 0.25, 1.5, 3, 7, 20, 1000])
        bounds = {name: Fraction(repr(bound)) for name, bound in schema.items()}
        whole = rng.random() < 0.4
        near = [Decimal(repr(b)) + Decimal(d) for b in schema.values() for d in (0, 1, -1, "0.001")]
        try:
            matches = accepts({**schema, "type": "integer" if whole else "number"})
        except wb.ConstraintError as error:
            assert "nothing can match" in error.cause
            matches = lambda text: False  # noqa: E731
        for number in [*near, *(decimal() for _ in range(40))]:
            exact = Fraction(number)
            valid = all(TESTS[name](exact, bound) for name, bound in bounds.items())
            text = str(int(number)) if exact.denominator == 1 else f"{number:f}"
            assert matches(text) == (valid and (not whole or exact.denominator == 1)), (
                schema,
                text,
            )
            agreed += valid
    assert agreed > 2000


@pytest.mark.parametrize(
    ("schema", "near", "rounds_onto_the_bound"),
    [
        ({"exclusiveMaximum": 4}, "3.999999999999", "3." + "9" * 17),
        ({"exclusiveMinimum": 1}, "1.000000000001", "1." + "0" * 17 + "1"),
        ({"exclusiveMinimum": 0}, "0." + "0" * 20 + "1", "0." + "0" * 400 + "1"),
    ],
)
def test_a_number_stays_in_range_once_parsed(schema, near, rounds_onto_the_bound):
    assert json.loads(rounds_onto_the_bound) in schema.values()
    assert accepts(schema)(near)
    assert not accepts(schema)(rounds_onto_the_bound)
