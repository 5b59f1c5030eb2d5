"""Exported pages and cards, in a browser that is offline."""

import pytest
from playwright.sync_api import expect

import workbench as wb

HOSTILE = "</script><img src=x onerror=alert(1)>"
SCHEMA = {"type": "object", "properties": {HOSTILE: {"type": "string"}}, "required": [HOSTILE]}
PIECES = ['{"', HOSTILE, '":"', " a\\n", b"\xc3", b"\xa9", '"', "\n", "}", "<end>"]


@pytest.fixture
def model(scripted):
    text = [p if isinstance(p, bytes) else p.encode() for p in PIECES]
    prefixes = {b"".join(text[:n]).decode(errors="replace"): p for n, p in enumerate(PIECES)}
    return scripted(
        [*PIECES[:-1], "<b>\t"], lambda t: {prefixes.get(t, "}"): 0.6 if t else 0.2, "<b>\t": 0.4}
    )


@pytest.fixture
def opened(browser, tmp_path):
    page, events = browser.new_page(offline=True), []
    page.on("pageerror", events.append)
    page.on("dialog", events.append)
    page.on("request", lambda request: request.url.startswith("file:") or events.append(request))

    def open_page(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    assert events == [] and page.locator("img").count() == 0
    page.close()


def test_a_page_steps_and_searches_and_keeps_text_as_text(model, opened):
    page = opened(model(HOSTILE, wb.json_schema(SCHEMA), trace="full").trace.to_html())
    shown = HOSTILE.replace(" ", "␣")
    labels = ['{"33%', shown, '":"', "␣a\\n", "‹C3›", "‹A9›", '"', "↵", "}", "<end>"]
    expect(page.locator(".wb-strip .wb-token")).to_have_text(labels)
    expect(page.locator(".wb-prompt pre")).to_contain_text(HOSTILE)
    expect(page.locator(".wb-strip .wb-forced")).to_have_text([labels[n] for n in (0, 1, 5, 8, 9)])
    expect(page.locator(".wb-bar.wb-masked").first).to_contain_text("<b>⇥67%")
    page.locator(".wb-strip").focus()
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(page.locator(".wb-where")).to_have_text(f"path /{shown}")
    expect(page.locator(".wb-lit")).to_contain_text("string")
    expect(page.locator(".wb-bar.wb-masked").first).to_contain_text("needs an escape")
    page.get_by_role("searchbox").fill("<")
    expect(page.locator(".wb-chip")).to_have_text([shown])
    page.get_by_role("searchbox").fill("\\n")
    expect(page.locator(".wb-chip")).to_have_text(["✕ ↵"])
    page.get_by_role("slider").fill("5")
    expect(page.locator(".wb-step")).to_contain_text("the rest of a character")
    expect(page.locator("button.wb-bar")).to_have_count(0)


def test_two_traces_step_together_from_where_they_part(scripted, opened):
    model = scripted(["a", "b", "c"], lambda t: [{"a": 1}, {"c": 3, "b": 1}, {"<end>": 1}][len(t)])
    page = opened(
        model("Go.").trace.compare(model("Go.", wb.gbnf('root ::= "a" x\nx ::= [ab]'))).to_html()
    )
    expect(page.locator(".wb-current")).to_have_text(["c", "b25%"])
    expect(page.locator(".wb-where")).to_have_text("open rules root › x")
    page.get_by_label("Next step").first.click()
    expect(page.locator(".wb-current")).to_have_text(["<end>", "<end>"])
    expect(page.get_by_text("appended without the model")).to_have_count(1)


def test_a_long_trace_moves_through_a_large_automaton(scripted, opened):
    trace = scripted(["a", "b"], {"a": 1})("Go.", wb.regex("[ab]{230}")).trace
    page = opened(trace.to_html())
    for step in (7, 99, 100, 229):
        page.get_by_role("slider").fill(str(step))
        expect(page.locator(".wb-lit")).to_have_attribute("data-state", str(step))


def test_cards_keep_text_as_text(opened):
    constraint = wb.json_schema(SCHEMA)
    page = opened(constraint.explain(HOSTILE)._repr_html_() + constraint.audit()._repr_html_())
    expect(page.locator(".wb-excerpt")).to_contain_text("</script><img")
    expect(page.locator(".wb-audit")).to_contain_text("<img src=x onerror=alert(1)> a string")
