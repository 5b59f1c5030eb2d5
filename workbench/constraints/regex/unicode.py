"""Unicode tables. Each is read from the engine that judges it, so that the versions agree."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

import numpy as np
import regress

from workbench.grammar import charset
from workbench.grammar.charset import CharSet

# Where Unicode has spaces, digits and letters. Reading the rest would delay the first mask.
_REGIONS = {
    "s": (0, 0x3100),
    "d": (0, 0x2000, 0xA600, 0xAC00, 0xFF00, 0x12000, 0x16000, 0x17000, 0x1C000, 0x20000),
    "w": (0, 0xD800, 0xF900, 0x34000),
}
_PLANES_WITH_CASE = 0x20000
_CASED = r"\p{Changes_When_Casemapped}"


def _text(chars: CharSet) -> str:
    codes = [np.arange(low, high + 1, dtype="<u4") for low, high in charset.ranges(chars)]
    return np.concatenate(codes).tobytes().decode("utf-32-le")


def _runs(texts: Iterable[str]) -> CharSet:
    return charset.from_ranges((ord(run[0]), ord(run[-1])) for run in texts)


def _found(pattern: str, flags: str, text: str) -> list[str]:
    data = text.encode()
    matches = regress.Regex(pattern, flags).find_iter(text) or ()
    return [data[match.range()].decode() for match in matches]


@cache
def python_class(letter: str, ascii_only: bool) -> CharSet:
    r"""The class \d, \s or \w of `re`, or with a capital letter its complement."""
    if letter.isupper():
        return charset.complement(python_class(letter.lower(), ascii_only))
    known = (0, 128) if ascii_only else _REGIONS[letter]
    return _runs(re.findall(rf"\{letter}+", _text(known), re.ASCII if ascii_only else 0))


@cache
def ecma_class(escape: str) -> CharSet:
    r"""A class of ECMA-262, such as \d, \S or \p{Letter}."""
    if escape[1].isupper():
        return charset.complement(ecma_class(escape[:2].lower() + escape[2:]))
    last = {"d": 127, "w": 127, "s": 0xFFFF}.get(escape[1], 0x10FFFF)
    return _runs(_found(escape + "+", "u", _text(charset.from_ranges([(0, last)]))))


@cache
def _python_cased() -> tuple[str, CharSet]:
    def has_case(text: str) -> bool:
        return text.lower() != text or text.upper() != text

    text = _text(charset.from_ranges([(0, _PLANES_WITH_CASE - 1)]))
    blocks = (text[start : start + 128] for start in range(0, len(text), 128))
    letters = "".join(filter(has_case, "".join(filter(has_case, blocks))))
    letters = "".join(sorted({*letters, *letters.lower(), *letters.upper()}))
    return letters, charset.complement(charset.of(letters))


def python_fold(atom: str, chars: CharSet, ascii_only: bool) -> CharSet:
    """What `atom`, a pattern for one of `chars`, matches in `re` when case is ignored."""
    letters, caseless = _python_cased()
    found = re.findall(atom, letters, re.IGNORECASE | (re.ASCII if ascii_only else 0))
    return charset.union(charset.intersection(chars, caseless), charset.of("".join(found)))


@cache
def python_cases(code: int, ascii_only: bool) -> CharSet:
    """The characters that `re` takes for this one when case is ignored."""
    itself = charset.from_ranges([(code, code)])
    if charset.contains(_python_cased()[1], code):
        return itself
    return python_fold(re.escape(chr(code)), itself, ascii_only)


def ecma_fold(atom: str, chars: CharSet, flags: str) -> CharSet:
    """What `atom`, a pattern for one of `chars`, matches in ECMA-262 when case is ignored."""
    cased = ecma_class(_CASED)
    found = _found(f"(?i:{atom})", flags, _text(cased))
    return charset.union(charset.difference(chars, cased), charset.of("".join(found)))


@cache
def ecma_cases(code: int, flags: str) -> CharSet:
    """The characters that ECMA-262 takes for this one when case is ignored."""
    itself = charset.from_ranges([(code, code)])
    if not charset.contains(ecma_class(_CASED), code):
        return itself
    return ecma_fold(chr(code), itself, flags)
