"""Random patterns, and checks of a constraint's language through the engine."""

import itertools
import os

import numpy as np

import workbench as wb
from workbench.engine.automaton import Automaton

# Raise this for a longer search than the suite has time for.
ROUNDS = int(os.environ.get("WORKBENCH_FUZZ_ROUNDS", "1"))

BYTES = wb.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])


def texts(letters, longest):
    for length in range(longest + 1):
        yield from map("".join, itertools.product(letters, repeat=length))


def generates(constraint):
    return Automaton(constraint.grammar).matches


def allowed(matcher, vocabulary):
    words = np.zeros(vocabulary.words, np.int32)
    matcher.fill_bitmask(words)
    return vocabulary.allowed(words).tolist()


def walk(constraint, rng, steps=12, letters=None):
    """A text from random allowed bytes, ended by the shortest way. It fails at a dead end."""
    matcher = wb.compile(constraint, BYTES).matcher()
    data = b""
    for _ in range(steps):
        tokens = allowed(matcher, BYTES)
        assert tokens, f"{constraint!r} has a dead end after {data!r}"
        tokens = [token for token in tokens if token < 256]
        if not tokens:
            break
        liked = [token for token in tokens if letters and token in letters.encode()]
        token = rng.choice(liked or tokens)
        matcher.advance(token)
        data += bytes([token])
    return (data + matcher.shortest_ending()).decode()


def assert_same_language(constraint, judge, letters, longest, rng):
    engine = generates(constraint)
    for text in texts(letters, longest):
        assert engine(text) == bool(judge(text)), (constraint, text)
    for steps in (1, 3, 6):
        text = walk(constraint, rng, steps, letters)
        assert judge(text), (constraint, text)


def random_pattern(rng, atoms, groups, counts, depth=3):
    def inner():
        return random_pattern(rng, atoms, groups, counts, depth - 1)

    kind = rng.random() if depth else 0
    if kind < 0.2:
        return rng.choice(atoms)
    if kind < 0.55:
        return "".join(inner() for _ in range(rng.randint(2, 3)))
    if kind < 0.68:
        return f"(?:{inner()}|{inner()})"
    if kind < 0.8:
        return f"{rng.choice(groups)}{inner()})"
    return f"(?:{inner()}){rng.choice(counts)}"


def mutations(rng, seeds, pieces, number):
    """Valid inputs with a few pieces cut out or put in."""
    for _ in range(number):
        text = rng.choice(seeds)
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 0, 1, 3]) :]
        yield text
