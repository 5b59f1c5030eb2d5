"""Guesses at the next few tokens, for the model to check in one pass.

A guess is kept only if it is the very token that sampling then picks, so guessing changes the
time and never the result. Guesses come from text that the constraint forces, and from what
followed the same tokens in the prompt or in earlier answers.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.backends.native import NativeMatcher
from workbench.backends.protocol import Matcher
from workbench.decoding.spelling import Speller
from workbench.errors import MatcherError

MOST = 24  # tokens in a draft
_TOKEN_COST = 0.1  # what one more token adds to a pass, as a share of a pass over one token
_LONGEST_MATCH = 4
_TRIES = 6


class Guess(NamedTuple):
    token: int
    kind: tuple[int, bool]  # tokens that matched an earlier place, and whether text is forced


class Drafter:
    """Learns how often each kind of guess is right, and drafts only as far as that pays."""

    def __init__(self, spell: Speller) -> None:
        self._spell = spell
        self._record: dict[tuple[int, bool], tuple[float, float]] = {}
        self._answers: deque[int] = deque(maxlen=1024)

    def remember(self, prompt: Sequence[int], output: Sequence[int]) -> None:
        self._answers.extend([*prompt[-_LONGEST_MATCH:], *output])

    def learn(self, guess: Guess, right: bool) -> None:
        hits, tries = self._counts(guess.kind)
        self._record[guess.kind] = (0.98 * hits + right, 0.98 * tries + 1)

    def draft(
        self, matcher: Matcher, prompt: Sequence[int], output: Sequence[int], most: int, rows: int
    ) -> tuple[list[Guess], int]:
        """Guesses, and how many of them are worth running.

        A right guess saves a pass, which `rows` rows share; a wrong one wastes its token. The
        first guess that is not worth running comes along too, as there is still a lesson in it.
        """
        least = _TOKEN_COST / (_TOKEN_COST + 1 / rows)
        size = len(self._answers) + len(prompt) + len(output)
        seen = np.array([*self._answers, *prompt, *output, *[0] * MOST], np.int32)
        matcher, chance = matcher.fork(), 1.0
        guesses: list[Guess] = []
        for count in range(min(most, MOST)):
            guess = self._guess(matcher, seen[: size + count], not output and not count)
            if guess is None:
                break
            if isinstance(matcher, NativeMatcher) and matcher.only_ending() is not None:
                return [*guesses, guess], count  # nothing is asked of the model after that
            guesses.append(guess)
            seen[size + count] = guess.token
            hits, tries = self._counts(guess.kind)
            chance *= hits / tries
            if chance < least:
                return guesses, count
        return guesses, len(guesses)

    def _counts(self, kind: tuple[int, bool]) -> tuple[float, float]:
        matched, forced = kind
        prior = 0.85 if forced else (0.6, 0.25, 0.5, 0.6, 0.75)[matched]
        return self._record.get(kind, (4 * prior, 4.0))

    def _guess(self, matcher: Matcher, seen: NDArray[np.int32], first: bool) -> Guess | None:
        """The likeliest next token, which the matcher has then taken."""
        forced = matcher.forced() if isinstance(matcher, NativeMatcher) else b""
        for token, matched in _followers(seen):
            if (matched > 1 or len(forced) < 2) and _takes(matcher, token):
                return Guess(token, (matched, bool(forced)))
        tokens = self._spell(forced or self._after_gap(matcher), first)
        if tokens and _takes(matcher, tokens[0]):
            return Guess(tokens[0], (0, bool(forced)))
        return None

    def _after_gap(self, matcher: Matcher) -> bytes:
        """Between JSON's tokens: a space or an opening quote, and the text that it forces."""
        if isinstance(matcher, NativeMatcher):
            for gap in (b" ", b'"'):
                ahead, tokens = matcher.fork(), self._spell(gap, False)
                if tokens and _takes(ahead, tokens[0]) and (forced := ahead.forced()):
                    return gap + forced
        return b""


def _followers(seen: NDArray[np.int32]) -> Iterator[tuple[int, int]]:
    """Tokens that followed the end of `seen` before, and how many tokens matched: best first."""
    places = [np.flatnonzero(seen[:-1] == seen[-1])]
    for back in range(1, min(_LONGEST_MATCH, len(seen))):
        deep = places[-1][places[-1] >= back]
        places.append(deep[seen[deep - back] == seen[-1 - back]])
    tried: set[int] = set()
    for matched in range(len(places), 0, -1):
        for token in seen[places[matched - 1][::-1][:32] + 1].tolist():
            if token not in tried and len(tried) < _TRIES:
                tried.add(token)
                yield token, matched


def _takes(matcher: Matcher, token: int) -> bool:
    try:
        matcher.advance(token)
    except MatcherError:
        return False
    return True
