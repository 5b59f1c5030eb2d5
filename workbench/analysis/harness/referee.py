"""What runs in the judge's child process: rulings by jsonschema, `re` or lark, and texts to try."""

from __future__ import annotations

import contextlib
import json
import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from workbench.analysis.harness import mutants
from workbench.backends.peer import SEPARATORS, SPACINGS
from workbench.backends.spec import Spec
from workbench.constraints.base import Constraint
from workbench.constraints.sample import samples

NOT_JSON = "not JSON"
_MOST_JUDGED = 400  # changed texts for one constraint


class Referee:
    def __init__(self) -> None:
        self._last: tuple[bytes, Callable[[str], str]] | None = None

    def judge(self, spec: Spec) -> Callable[[str], str]:
        """A function from a text to its fault, which is "" for a valid text."""
        if self._last is None or self._last[0] != pickle.dumps(spec):
            self._last = (pickle.dumps(spec), _judge(spec))
        return self._last[1]


def _judge(spec: Spec) -> Callable[[str], str]:
    constraint = spec.build()
    return lambda text: "" if constraint.matches(text) else "no match"


def faults(referee: Referee, spec: Spec, texts: Sequence[str]) -> list[str]:
    return list(map(referee.judge(spec), texts))


def instances(referee: Referee, spec: Spec, n: int, seed: int) -> list[tuple[str, str]]:
    """About `n` valid texts and `2 * n` nearly valid ones, each with its fault."""
    judge, rng = referee.judge(spec), random.Random(seed)
    drawn = sorted(samples(_generable(spec), 3 * n, seed), key=len, reverse=True)
    if spec.kind == "json_schema" and spec.whitespace in SPACINGS:
        drawn = list(dict.fromkeys(_respaced(text, spec) for text in drawn))
    ruled = {text: judge(text) for text in drawn}
    valid = [text for text in drawn if not ruled[text]][:n]
    changed = list(dict.fromkeys(text for one in valid for text in _changed(one, spec, rng)))
    for text in rng.sample(changed, min(len(changed), _MOST_JUDGED)):
        if text not in ruled:
            ruled[text] = judge(text)
    # These are valid by the judge's word alone, so they also test the grammar that gave the others.
    if spec.kind != "json_schema" or spec.whitespace in SPACINGS:
        valid += [text for text in ruled if not ruled[text] and text not in drawn][:n]
    by_fault: dict[str, list[str]] = {}
    for text, fault in ruled.items():
        if fault:
            by_fault.setdefault(fault, []).append(text)
    # Every fault gets a text before any gets a second.
    ranked = [(rank, text) for same in by_fault.values() for rank, text in enumerate(same)]
    invalid = [text for _, text in sorted(ranked, key=lambda pair: pair[0])]
    return [(text, ruled[text]) for text in valid + invalid[: max(2 * n, 3 * len(by_fault))]]


def _generable(spec: Spec) -> Constraint:
    return spec.build()


def _changed(text: str, spec: Spec, rng: random.Random) -> Iterator[str]:
    if spec.kind != "json_schema":
        yield from mutants.of_text(text, rng)
        return
    for value in mutants.of_value(json.loads(text), mutants.bounds_in(spec.source), rng):
        with contextlib.suppress(ValueError):
            yield _dumps(value, spec)


def _respaced(text: str, spec: Spec) -> str:
    """The spelling of `json.dumps`, so that no backend fails on a rare escape or spacing alone."""
    try:
        return _dumps(json.loads(text), spec)
    except ValueError:
        return text


def _dumps(value: Any, spec: Spec) -> str:
    separators = SEPARATORS.get(spec.whitespace)
    text = json.dumps(value, ensure_ascii=False, separators=separators, allow_nan=False)
    json.loads(text, parse_float=_plain_number)
    return text


def _plain_number(spelling: str) -> None:
    if "e" in spelling:
        raise ValueError("an engine may leave out exponents")
