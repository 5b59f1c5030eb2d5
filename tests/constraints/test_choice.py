import enum

import pytest

import workbench as wb
from tests.constraints.notations import generates


def test_options_are_literal_text():
    options = ["1", "10", "", "a.b|c", "退款", "1"]
    constraint = wb.choice(iter(options))
    assert constraint.options == tuple(options[:-1])
    for accepts in (constraint.matches, generates(constraint)):
        assert all(map(accepts, options)) and not any(map(accepts, ["0", "100", "c", "退"]))


def test_a_str_enum_gives_its_values():
    assert wb.choice(enum.Enum("Tone", {"UP": "up"}, type=str)).options == ("up",)


@pytest.mark.parametrize("options", ["yes", [], ["a", 1], ["\ud800"], None])
def test_bad_options(options):
    with pytest.raises(wb.ConstraintError) as caught:
        wb.choice(options)
    assert caught.value.hint
