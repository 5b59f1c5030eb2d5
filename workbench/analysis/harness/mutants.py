"""Small changes to a valid text. A judge says afterwards which of them are still valid."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import Any

_CHARACTERS = ("a", "Z", "0", "9", " ", "\n", "-", "_", ".", ",", '"', "(", ")", "é", "٣", "中")
_STRANGERS: tuple[Any, ...] = (None, True, 7, 0.5, "x", [], {})
_LONGEST = 300  # characters or items added to reach a bound


def of_text(text: str, rng: random.Random) -> Iterator[str]:
    """`text` with one character dropped, doubled, added or replaced."""
    yield from (text[:-1], text + text[-1:], text + "\n", text.swapcase())
    for _ in range(30):
        at, new = rng.randint(0, len(text)), rng.choice(_CHARACTERS)
        head, tail = text[:at], text[at:]
        yield rng.choice([head + tail[1:], head + new + tail, head + new + tail[1:]])


def of_value(value: Any, bounds: list[float], rng: random.Random) -> Iterator[Any]:
    """`value` with one part changed. Numbers and lengths are tried around each of `bounds`."""
    yield rng.choice(_STRANGERS)
    near = [n + step for n in rng.sample(bounds, min(6, len(bounds))) for step in (-1, 0, 1)]
    sizes = [int(n) for n in near if 0 <= n <= _LONGEST]
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        numbers = [value + 1, value - 1, 0, -1, 0.5, *near]
        # A trailing .0 is a spelling, which an engine is free to leave out.
        yield from (int(n) if n == int(n) else n for n in numbers if abs(n) < 1e16)
    elif isinstance(value, str):
        yield from ("", value + rng.choice(_CHARACTERS), "!" + value, value + '"')
        yield from rng.sample(list(of_text(value, rng)), 4)
        yield from (value.ljust(size, value[-1:] or "a")[:size] for size in sizes)
    elif isinstance(value, list):
        yield from ([], value[:-1], value + value[:1], [*value, rng.choice(_STRANGERS)])
        yield from ((value * size)[:size] for size in sizes if size <= 20)
        for index, item in enumerate(value[:4]):
            for changed in of_value(item, bounds, rng):
                yield [*value[:index], changed, *value[index + 1 :]]
    elif isinstance(value, dict):
        yield value | {"unlisted": rng.choice(_STRANGERS)}
        for key, item in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            for changed in of_value(item, bounds, rng):
                yield value | {key: changed}


def bounds_in(schema: Any) -> list[float]:
    """The numbers that a schema mentions."""
    found, parts = set(), [schema]
    while parts:
        part = parts.pop()
        if isinstance(part, dict | list):
            parts += part.values() if isinstance(part, dict) else part
        elif type(part) is int or (type(part) is float and math.isfinite(part)):
            found.add(part)
    return sorted(found)
