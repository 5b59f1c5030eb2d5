"""How quick and small the views are, in a real JupyterLab, with Llama 3's 128,256 tokens.

The long trace comes from a scripted model whose rivals to each token are drawn at random from the
common tokens, so that most steps have masked tokens to explain.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import workbench as wb
from benchmarks import lab, vocabularies
from benchmarks.jobs import table
from workbench.decoding.options import Options
from workbench.decoding.scoring import apply_mask, score

ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "pattern": "^ORD-[0-9]{6}$"},
        "note": {"type": "string", "maxLength": 80},
        "status": {"enum": ["open", "shipped", "returned"]},
        "count": {"type": "integer", "minimum": 1, "maximum": 500},
    },
    "required": ["id", "note", "status", "count"],
    "additionalProperties": False,
}
ORDERS = {"type": "array", "items": ORDER}
_WORDS = ["leave", "it", "at", "the", "back", "door", "before", "noon", "on", "Friday", "please"]
_TOKENS_AN_ORDER = 38

# Resolves once the view's attribute has changed after an action, and the frame is painted.
_TIMED = """async (view, [selector, attribute, action]) => {
    const changed = new Promise((resolve) => new MutationObserver(resolve)
        .observe(view.querySelector(selector), {attributeFilter: [attribute]}));
    const start = performance.now();
    if (action.key) view.querySelector(".wb-strip").dispatchEvent(
        new KeyboardEvent("keydown", {key: action.key, bubbles: true}));
    else {
        const field = view.querySelector(`[aria-label="${action.field}"]`);
        field.value = action.value;
        field.dispatchEvent(new Event("input"));
    }
    await changed;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""

Row = list[Any]


def orders(count: int) -> str:
    rng = random.Random(0)
    return json.dumps(
        [
            {
                "id": f"ORD-{rng.randrange(10**6):06}",
                "note": " ".join(rng.choices(_WORDS, k=12)),
                "status": rng.choice(["open", "shipped", "returned"]),
                "count": rng.randint(1, 500),
            }
            for _ in range(count)
        ]
    )


def long_trace(steps: int) -> wb.Trace:
    tokenizer = vocabularies.tokenizer("llama3")
    vocabulary = wb.Vocabulary.from_tokenizer(tokenizer)
    ids = tokenizer.encode(orders(steps // _TOKENS_AN_ORDER + 9), add_special_tokens=False)
    rng, floor = np.random.default_rng(0), np.full(vocabulary.size, 1e-7)

    def script(output: Any) -> Any:
        weights = floor.copy()
        weights[rng.integers(0, 3000, 30)] = rng.random(30) ** 4 / 6
        weights[ids[len(output)]] = 1
        return weights

    model = wb.from_script(vocabulary, script)
    try:
        return model("Orders.", wb.json_schema(ORDERS), max_tokens=steps, draft=False).trace
    except wb.TruncatedError as cut:
        return cut.trace


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def opening(page: Any, path: Path) -> float:
    return seconds(lambda: (page.goto(path.as_uri()), page.wait_for_selector("[data-step]")))


def spread(name: str, times: list[float]) -> Row:
    figures = (statistics.median(times), np.percentile(times, 95), max(times))
    return [
        name,
        "{:.0f} ms median, {:.0f} ms at the 95th percentile, {:.0f} ms at most".format(*figures),
        "100 ms",
    ]


def stepping(view: Any, steps: int, moves: int) -> list[float]:
    """Every other move is a jump of the slider."""
    rng = random.Random(0)
    jumps = ({"field": "Step", "value": step} for step in rng.sample(range(steps - 1), moves // 2))
    actions = [action for jump in jumps for action in (jump, {"key": "ArrowRight"})]
    return [view.evaluate(_TIMED, [".wb-step", "data-step", action]) for action in actions]


def typing(view: Any, field: str, values: list[str]) -> list[float]:
    actions = ({"field": field, "value": value} for value in values)
    return [view.evaluate(_TIMED, [".wb-debugger", "data-checks", action]) for action in actions]


def views(steps: int, moves: int, folder: Path) -> Iterator[Row]:
    trace, saved, exported = long_trace(steps), folder / "long.trace", folder / "long.html"
    name = f"{len(trace):,} steps"
    took = seconds(lambda: trace.save(saved))
    yield [f"{name}, saved", f"{saved.stat().st_size / 1e6:.2f} MB in {took:.2f} s", "5 MB"]
    took = seconds(lambda: trace.to_html(exported))
    yield [
        f"{name}, exported as a page",
        f"{exported.stat().st_size / 1e6:.2f} MB in {took:.1f} s",
        "5 MB",
    ]
    cells = [
        "import workbench as wb\nfrom benchmarks.views import ORDERS\nwb.load_trace('short.trace')",
        "trace = wb.load_trace('long.trace')\ntrace",
        "wb.debug(wb.json_schema(ORDERS), trace.vocabulary)",
    ]
    short = long_trace(3)
    short.save(folder / "short.trace")
    short.to_html(folder / "short.html")
    with lab.chromium() as browser:
        page = browser.new_page(offline=True)
        took = opening(page, folder / "short.html")
        yield ["A fresh browser opens its first page", f"{took:.2f} s", ""]
        took = opening(page, exported)
        yield [f"{name}, the page opens", f"{took:.2f} s", "1 s"]
        yield spread("A step change in the page", stepping(page.locator(".wb-view"), steps, moves))
        page.close()
        with lab.notebook(browser, folder, cells) as page:
            took = seconds(lambda: lab.run(page, 0).locator("[data-step]").wait_for())
            yield ["A fresh kernel imports all and opens its first trace", f"{took:.2f} s", ""]
            took = seconds(lambda: lab.run(page, 1).locator("[data-step]").wait_for())
            yield [f"{name}, loaded and opened in JupyterLab", f"{took:.2f} s", "1 s"]
            view = page.locator(".wb-view").nth(1)
            yield spread("A step change in JupyterLab", stepping(view, steps, moves))
            view = lab.run(page, 2).locator(".wb-view")
            view.locator(".wb-lit").wait_for()
            text = orders(3)
            prefixes = [text[:end] for end in range(1, len(text))][: 2 * moves]
            yield spread("A keystroke in the sample text", typing(view, "Sample text", prefixes))
            source = view.get_by_label("Constraint").input_value()
            edits = [source.replace("80", str(81 + edit)) for edit in range(moves)]
            yield spread("A keystroke in the schema", typing(view, "Constraint", edits))


def tracing(name: str, tokens: int) -> Iterator[Row]:
    """A step's numbers, less what choosing the token needs anyway, against a whole step."""
    model, letters = wb.load(name, device="cpu"), wb.regex(r"[A-Za-z ,.]*\x00")
    options: Any = {"max_tokens": tokens, "on_limit": "close", "draft": False}
    model("Tell a story.", letters, **options)
    began = time.perf_counter()
    trace = model("Tell a story.", letters, **options).trace
    whole = (time.perf_counter() - began) / len(trace)
    logits, masks = trace.logprobs(1)[None], trace.replay.mask(1)[None]
    traced, plain = (
        statistics.median(seconds(work) for _ in range(200))
        for work in (
            lambda: score(logits, masks, Options(), [0.5], [-1]),
            lambda: apply_mask(logits, masks).argmax(1),
        )
    )
    added = traced - plain
    share = f"{added / (whole - added):.1%}: {added * 1e3:.2f} ms of a {whole * 1e3:.0f} ms step"
    yield [f"Tracing adds, with {name.rpartition('/')[2]}", share, "5%"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="of the long trace")
    parser.add_argument("--moves", type=int, default=60, help="step changes and keystrokes timed")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = (views(args.steps, args.moves, Path(folder)), tracing(args.model, args.moves))
        table(["What", "Measured", "Target, under"], (row for some in rows for row in some))


if __name__ == "__main__":
    main()
