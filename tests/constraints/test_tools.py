import datetime
import json
from typing import Literal

import pytest
from pydantic import BaseModel

import workbench as wb
from workbench.constraints.tools import ToolCall


class Place(BaseModel):
    city: str


def weather(place: Place, day: datetime.date, unit: Literal["C", "F"] = "C"):
    """The forecast."""
    raise AssertionError("a tool must never run")


def odd(schema: int, _hidden: bool, model_config=None, **rest):
    raise AssertionError("a tool must never run")


LOOKUP = {
    "type": "function",
    "function": {
        "name": "lookup",
        "parameters": {
            "$defs": {"Place": {"enum": [1, 2]}},
            "properties": {"place": {"$ref": "#/$defs/Place"}},
            "required": ["place"],
        },
    },
}


def call(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def test_each_tool_keeps_its_own_arguments_and_definitions():
    offered = wb.tools([weather, odd, LOOKUP, {"name": "stop"}])
    assert offered.parse(call("weather", place={"city": "Oslo"}, day="2024-02-29")) == ToolCall(
        "weather", {"place": Place(city="Oslo"), "day": datetime.date(2024, 2, 29)}
    )
    for name, arguments in {
        "odd": {"schema": 1, "_hidden": True},
        "lookup": {"place": 2},
        "stop": {},
    }.items():
        assert offered.matches(call(name, **arguments))
        assert offered.parse(call(name, **arguments)) == ToolCall(name, arguments)
    for wrong in (
        call("weather", place=1, day="2024-02-29"),
        call("lookup", place={"city": "Oslo"}),
        call("stop", x=1),
        call("rm"),
    ):
        assert not offered.matches(wrong)


def test_a_real_model_makes_a_call(model):
    def add(a: int, b: int):
        raise AssertionError("a tool must never run")

    prompt = f"1 + 2\n{call('add', a=1, b=2)}\n7 + 3\n{call('add', a=7, b=3)}\n4 + 5\n"
    out = model(prompt, wb.tools([add, weather]), chat=False)
    assert out.value == ToolCall("add", {"a": 4, "b": 5})


def test_several_calls():
    offered = wb.tools([{"name": "stop"}], most=2)
    assert offered.parse(f"[{call('stop')}, {call('stop')}]") == [ToolCall("stop", {})] * 2
    assert not offered.matches("[]")


@pytest.mark.parametrize(
    "offered", [[], [weather, weather], ["weather"], [{"parameters": {}}], [divmod]]
)
def test_what_is_no_list_of_tools_is_refused(offered):
    with pytest.raises(wb.ConstraintError):
        wb.tools(offered)
