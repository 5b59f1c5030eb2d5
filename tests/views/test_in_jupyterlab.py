"""The widgets in a real JupyterLab, with a real model. WORKBENCH_SCREENSHOTS names a folder."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks import lab

expect.set_options(timeout=30_000)

CELLS = {
    "setup": """
import workbench as wb
model = wb.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
person = wb.json_schema({
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 30},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["admin", "editor", "viewer"]},
    },
    "required": ["name", "age", "role"],
    "additionalProperties": False,
})
prompt = "Write JSON with name, age and role: Ada Lovelace, 36, is a mathematician."
trace = model(prompt, person, max_tokens=60, on_limit="close").trace
""",
    "viewer": "viewer = trace.show(0)\nviewer",
    "branches": "print(len(viewer.traces), viewer.step, viewer.trace.text[:2])",
    "debugger": "debugger = wb.debug(person, model, prompt=prompt)\ndebugger",
    "edited": "print(debugger.constraint.schema['properties']['age']['maximum'], debugger.text)",
    "automaton": "person.automaton(model)",
    "grammar": r"""
wb.debug(wb.cfg('start: pair+\npair: "(" WORD ")"\nWORD: /[a-z😀]+/'), model.vocabulary)""",
    "trace": "trace",
}


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    with lab.notebook(browser, tmp_path_factory.mktemp("lab"), list(CELLS.values())) as page:
        run(page, "setup")
        yield page


def run(page, name):
    output = lab.run(page, list(CELLS).index(name))
    assert "Traceback" not in output.inner_text()
    return output


def in_both_themes(page, view, name):
    folder, papers = os.environ.get("WORKBENCH_SCREENSHOTS"), []
    if not folder and name != "trace":  # JupyterLab takes seconds to change its theme
        return
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        is_light = str(theme == "light").lower()
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", is_light)
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        papers.append(view.evaluate("view => getComputedStyle(view).backgroundColor"))
        if folder:
            view.screenshot(path=Path(folder, f"{name}-{theme}.png"))
    assert papers == ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]


def test_stepping_searching_and_branching(page):
    view = run(page, "viewer").locator(".wb-view")
    step = view.locator(".wb-step")
    expect(step).to_have_attribute("data-step", "0")
    expect(view.locator(".wb-bar.wb-masked").first).to_contain_text("is not JSON here")
    expect(view.locator(".wb-lit")).to_have_attribute("data-state", "0")

    view.locator(".wb-strip .wb-token", has_text="role").click()
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(view.locator(".wb-where")).to_have_text("path /role")
    expect(view.locator(".wb-lit")).to_contain_text('"role":')
    expect(view.locator(".wb-bar.wb-masked").first).to_contain_text("/properties/role/enum")
    in_both_themes(page, view, "trace")

    view.get_by_role("searchbox").fill("view")
    view.locator(".wb-chip:not(.wb-masked)").first.click()
    expect(view.locator(".wb-answer")).to_contain_text("is allowed. The model gave it")
    view.get_by_role("button", name="↳ Branch", exact=True).click()
    expect(view.locator(".wb-strip")).to_contain_text("view")

    view.get_by_role("button", name="original").click()
    view.get_by_role("slider").fill("0")
    expect(step).to_have_attribute("data-step", "0")
    view.locator("button.wb-bar", has_text='{"').last.click()
    expect(view.locator(".wb-strip .wb-token").first).to_contain_text('{"')
    in_both_themes(page, view, "branches")
    expect(run(page, "branches")).to_have_text('3 0 {"')


def test_typing_in_the_debugger(page):
    view = run(page, "debugger").locator(".wb-view")
    schema, sample = view.get_by_label("Constraint"), view.get_by_label("Sample text")
    verdict, marks = view.locator("[data-verdict]"), view.locator("mark")
    sample.press_sequentially('{"name": "Ada", "age": 13')
    expect(verdict).to_have_attribute("data-verdict", "unfinished")
    expect(view.locator(".wb-lit")).to_contain_text('"age":')
    expect(view.locator(".wb-chips")).to_contain_text(",")
    sample.press_sequentially('6, "role": "admin"}')
    expect(marks).to_have_text(['"maximum": 120', "6"])
    expect(view.locator(".wb-audit")).to_contain_text("An answer needs")
    in_both_themes(page, view, "debugger")

    source = schema.input_value()
    schema.fill(source.replace("120", "150,"))
    expect(view.get_by_text("the last constraint that compiled")).to_be_visible()
    expect(verdict).to_contain_text('"maximum": 120')
    expect(view.locator(".wb-canvas")).to_contain_text('"role":')
    in_both_themes(page, view, "half-typed")
    schema.fill(source.replace("120", "150"))
    expect(verdict).to_have_attribute("data-verdict", "valid")
    expect(marks).to_have_count(0)
    expect(run(page, "edited")).to_have_text('150 {"name": "Ada", "age": 136, "role": "admin"}')

    view.get_by_role("button", name="Generate").click()
    expect(view.locator(".wb-strip")).to_contain_text("name")
    assert "Lovelace" in sample.input_value()
    in_both_themes(page, view, "generated")


def test_a_grammar_is_underlined_by_character_and_not_by_utf16_unit(page):
    view = run(page, "grammar").locator(".wb-view")
    view.get_by_label("Sample text").fill("(😀😀)(a")
    expect(view.locator(".wb-where")).to_have_text("open rules start › pair")
    view.get_by_label("Sample text").fill("(😀😀)<img src=x onerror=alert(1)>")
    expect(view.locator("mark")).to_have_text(['"("', "<"])
    expect(view.locator("img")).to_have_count(0)
    expect(view.get_by_role("button", name="Generate")).to_have_count(0)
    expect(view.locator(".wb-audit")).to_contain_text("WORD")
    in_both_themes(page, view, "grammar")


def test_choosing_and_opening_states(page):
    view = run(page, "automaton").locator(".wb-view")
    expect(view.locator(".wb-chip")).to_have_text(["{", '{"'])
    role = view.locator("[data-part*=role]")
    role.click()
    expect(view.locator(".wb-chips")).to_contain_text('␣"')
    in_both_themes(page, view, "automaton")
    view.locator("[data-part*=age]").dblclick()
    expect(view.locator(".edge", has_text="[0-9]").first).to_be_attached()
    in_both_themes(page, view, "expanded")


def test_a_trace_shows_itself(page):
    expect(run(page, "trace").locator(".wb-findings")).to_contain_text("/role")
