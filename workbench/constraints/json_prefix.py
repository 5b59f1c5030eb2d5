"""Where in a JSON value a text stands, though the text may stop anywhere."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

WHITESPACE = " \t\n\r"

Path = tuple[str | int, ...]
Expect = Literal["value", "item", "key", "member", "colon", "comma", "nothing"]

_BLOCK = 256
_CHARACTERS = r'"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+'
_OPEN_STRING = re.compile(_CHARACTERS)
_NUMBER = r"-?+(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][+-]?[0-9]++)?+"
# A number is whole only once something follows that cannot be a part of it.
_TOKEN = re.compile(rf'{_CHARACTERS}"|{_NUMBER}(?=[ \t\n\r,\]}}])|true|false|null|[\[\]{{}}:,]')
_TOKEN_START = re.compile(
    rf"{_CHARACTERS}(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?"
    r"|-?(?:0|[1-9][0-9]*)(?:(?:\.[0-9]+)?[eE][+-]?[0-9]*|\.[0-9]*)?|-"
    r"|t(?:ru?)?|f(?:a(?:ls?)?)?|n(?:ul?)?"
)
_SPACE = re.compile(f"[{WHITESPACE}]*")


class Scan(NamedTuple):
    """The place after a prefix of a JSON text.

    `frames` has an entry for each open container: an array's index, or an object's latest key,
    which is None before the first. "item" and "member" are the places just inside a bracket.
    """

    frames: tuple[str | int | None, ...] = ()
    expect: Expect = "value"
    pending: str = ""  # a string, number or word that has begun
    broken: bool = False  # whether no JSON text starts so; the rest then tells where it broke

    @property
    def in_key(self) -> bool:
        return self.expect in ("key", "member")

    @property
    def in_value(self) -> bool:
        return self.expect in ("value", "item")

    @property
    def path(self) -> Path:
        """The value that is being written or is next. Between values, their container."""
        inside = self.in_value or self.expect == "colon"
        return self.latest if inside else self.latest[: len(self.frames) - 1]

    @property
    def latest(self) -> Path:
        """The path of the value that was most recently begun or named."""
        return tuple(frame for frame in self.frames if frame is not None)

    @property
    def pointer(self) -> str:
        return pointer(self.path)

    def feed(self, text: str) -> Scan:
        if self.broken:
            return self
        text, at = self.pending + text, 0
        scan = Scan(self.frames, self.expect)
        while (at := _end(_SPACE, text, at)) < len(text):
            token = _TOKEN.match(text, at)
            after = scan._take(token[0] if token else text[at:])
            if token is None:
                end = _end(_TOKEN_START, text, at)
                return Scan(scan.frames, scan.expect, text[at:end], not after or end < len(text))
            if after is None:
                return scan._replace(broken=True)
            scan, at = after, token.end()
        return scan

    def closing(self, text: str) -> str:
        """The `text` that led here, finished as JSON with as little as can be added."""
        scan, pending = self, self.pending
        if pending.startswith('"'):
            tail = pending[: _end(_OPEN_STRING, pending, 0)] + '"'
        elif pending[:1].isalpha():
            tail = next(word for word in ("true", "false", "null") if word[0] == pending[0])
        else:
            tail = pending + ("5 " if pending[-1:] in tuple("-+.eE") else " ")
        text = text.removesuffix(pending) + tail
        scan = Scan(self.frames, self.expect).feed(tail)
        text += {"value": "null", "key": '"":null', "colon": ":null"}.get(scan.expect, "")
        return text + "".join("]" if isinstance(f, int) else "}" for f in reversed(self.frames))

    def _take(self, token: str) -> Scan | None:
        frames, expect, first = self.frames, self.expect, token[0]
        if first in "]}":
            fits = bool(frames) and isinstance(frames[-1], int) == (first == "]")
            return _after(frames[:-1]) if fits and expect in ("item", "member", "comma") else None
        if first == ",":
            if expect != "comma":
                return None
            last = frames[-1]
            return Scan((*frames[:-1], last + 1)) if isinstance(last, int) else Scan(frames, "key")
        if first == ":":
            return Scan(frames) if expect == "colon" else None
        if self.in_key:
            return Scan((*frames[:-1], _key(token)), "colon") if first == '"' else None
        if not self.in_value:
            return None
        if first == "[":
            return Scan((*frames, 0), "item")
        return Scan((*frames, None), "member") if first == "{" else _after(frames)


def scan(text: str) -> Scan:
    """The place after `text`. Texts that start alike share their work.

    >>> scan('{"tags": ["a", "b').pointer
    '/tags/1'
    """
    place = Scan()
    for start in range(0, len(text), _BLOCK):
        if len(place.pending) > 16 * _BLOCK:  # each block would read this long token again
            return place.feed(text[start:])
        place = _feed(place, text[start : start + _BLOCK])
    return place


def pointer(path: Iterable[str | int]) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def field(path: Path) -> str:
    """A pointer that stands for every item of each array on the path.

    >>> field(("orders", 3, "id"))
    '/orders/*/id'
    """
    return pointer("*" if isinstance(part, int) else part for part in path)


def token_at(text: str, start: int) -> str:
    """The whole token that starts at `start`, or nothing."""
    found = _TOKEN.match(text + " ", start)
    return found[0] if found else ""


def span_of(text: str, wanted: str) -> tuple[int, int] | None:
    """Where a pointer's key and scalar value are written, or else those of its nearest parent.

    >>> span_of('{"a": {"max": 3}}', "/a/max")
    (7, 15)
    """
    place, span, key_start = Scan(), None, 0
    for token in _TOKEN.finditer(text + " "):
        if place.in_key:
            key_start = token.start()
        elif place.in_value and f"{wanted}/".startswith(f"{place.pointer}/") and place.path:
            start = token.start() if isinstance(place.path[-1], int) else key_start
            span = (start, token.end())
        place = place._take(token[0]) or place
    return span


_feed = lru_cache(maxsize=1024)(Scan.feed)


def _after(frames: tuple[str | int | None, ...]) -> Scan:
    return Scan(frames, "comma" if frames else "nothing")


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _key(token: str) -> str:
    try:
        return str(json.loads(token))
    except ValueError:  # it has only begun
        return token
