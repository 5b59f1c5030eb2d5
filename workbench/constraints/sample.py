"""Seeded random texts of a constraint, from walks through its automaton."""

from __future__ import annotations

import random

from workbench.constraints.base import Constraint
from workbench.engine.automaton import Automaton
from workbench.engine.endings import shortest_ending

_FREE_TEXT = 60  # so many bytes with one next state make a place where anything can be written
_TRIES_EACH = 4
_PLAIN = b"abcdefghijklmnopqrstuvwxyz0123456789"

# The bytes that lead to one state, in groups, and how often each group is taken.
_Options = tuple[list[bytes], list[float]]


def samples(constraint: Constraint, n: int, seed: int = 0, *, longest: int = 400) -> list[str]:
    """Up to `n` different texts that the constraint can generate.

    A walk prefers readable characters and declared words. After some number of bytes up to
    `longest`, it takes the shortest way to an end.

    >>> import workbench as wb
    >>> sorted(samples(wb.regex("[ab]c"), 5))
    ['ac', 'bc']
    """
    automaton, rng = Automaton(constraint.grammar), random.Random(seed)
    known: dict[int, _Options] = {}
    texts: dict[str, None] = {}
    for _ in range(n * _TRIES_EACH):
        if len(texts) == n:
            break
        state, text = automaton.start, b""
        for _ in range(rng.randint(longest // 8, longest)):
            if state not in known:
                known[state] = _options(automaton, state, text)
            groups, weights = known[state]
            if not groups or (automaton.accepts(state) and rng.random() < 0.15):
                break
            byte = bytes([rng.choice(rng.choices(groups, weights)[0])])
            state, taken = automaton.feed(state, byte, text)
            text += byte[:taken]
        texts[(text + shortest_ending(automaton, state, text)).decode()] = None
    return list(texts)


def _options(automaton: Automaton, state: int, before: bytes) -> _Options:
    by_state: dict[int, bytearray] = {}
    for byte in automaton.live_bytes(state):
        after, _ = automaton.feed(state, bytes([byte]), before)
        by_state.setdefault(after, bytearray()).append(byte)
    groups = [bytes(group) for group in by_state.values()]
    free = any(len(group) > _FREE_TEXT for group in groups)
    # Letters and digits stand for their group, all but once in a while.
    plain = [bytes(byte for byte in group if byte in _PLAIN) for group in groups]
    weights = [_weight(group, free) for group in groups]
    return (
        [some or group for some, group in zip(plain, groups, strict=True)] + groups,
        weights + [weight / 20 for weight in weights],
    )


def _weight(group: bytes, free: bool) -> float:
    if group[0] >= 0x80 or group == b"\\":
        return 0.01
    if group.isspace():
        return 0.2
    if len(group) > 8:
        return 4
    # Beside free text, a character with a state of its own spells a declared word, such as a key.
    return 100 if free and group != b'"' and (group.isalnum() or group in b"_-$@.") else 1
