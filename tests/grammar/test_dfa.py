import random
import re

import pytest

import workbench as wb
from tests.constraints.notations import ROUNDS, random_pattern, texts
from workbench.grammar import charset
from workbench.grammar.dfa import EMPTY, MANY, Dfa
from workbench.grammar.nodes import NOTHING
from workbench.grammar.walk import length_range

TEXTS = list(texts("ab", 7))


def dfa(pattern):
    return Dfa.of(wb.regex(pattern).grammar)


def random_patterns(number):
    rng = random.Random(0)
    atoms, counts = ["a", "b", "[ab]", "ab", ""], ["*", "?", "{2}", "{1,2}"]
    return [random_pattern(rng, atoms, ["("], counts, 2) for _ in range(number * ROUNDS)]


def language(automaton):
    return set(filter(automaton.matches, TEXTS))


def test_the_algebra_is_that_of_sets():
    patterns = random_patterns(200)
    for one, other in zip(patterns[::2], patterns[1::2], strict=True):
        a, b = dfa(one), dfa(other)
        left, right = (set(filter(re.compile(p).fullmatch, TEXTS)) for p in (one, other))
        assert language(a & b) == left & right
        assert language(a | b) == left | right
        assert language(a - b) == left - right
        assert language(a.complement()) == set(TEXTS) - left
        assert (a - a).is_empty and (a - a).example() is None


def test_minimal_has_no_two_states_alike():
    for pattern in random_patterns(100):
        whole = dfa(pattern)
        small = whole.minimal()
        assert (whole - small).is_empty and (small - whole).is_empty
        classes = [state in small.accepting for state in range(len(small.edges))]
        for _ in small.edges:
            keys = [
                (classes[state], frozenset((c, classes[to]) for s, to in row for c in range(*s)))
                for state, row in enumerate(small.edges)
            ]
            classes = list(map(keys.index, keys))
        assert len(set(classes)) == len(small.edges), pattern
    assert EMPTY.minimal().is_empty


def test_lengths_counts_and_bounded_nodes():
    for pattern in random_patterns(100):
        automaton = dfa(pattern)
        members = list(filter(re.compile(pattern).fullmatch, TEXTS))
        assert length_range(wb.regex(pattern).grammar) == automaton.lengths
        assert not members or len(automaton.example()) == len(members[0])
        for least, most in [(0, 0), (0, 7), (3, 3), (2, 5), (6, 7), (4, 2)]:
            expected = {text for text in members if least <= len(text) <= most}
            assert automaton.count(least, most) == len(expected)
            node = automaton.node(least, most)
            assert (node is NOTHING) == (not expected)
            assert language(Dfa.of(node)) == expected


def test_huge_bounds_are_not_unrolled():
    thirds = dfa("x(abc)*")
    assert thirds.node(10**8, 10**8).least == 10**8
    assert thirds.node(10**8 + 1, 10**8 + 2) is NOTHING
    assert thirds.count(2, 3 * 10**8) == 10**8 - 1
    assert thirds.count() is None
    assert dfa("[a-z]*").count(10**6, 10**7) == MANY


def test_endless_means_from_every_prefix():
    assert dfa("a+|b+").is_endless
    assert not dfa("a+|b").is_endless and not dfa("a*b").is_endless and not EMPTY.is_endless


def test_explore_merges_edges_and_drops_dead_states():
    def edges_of(rest):
        return [(charset.of(str(digit)), (10 * rest + digit) % 3) for digit in range(10)]

    threes = Dfa.explore(0, edges_of, lambda rest: rest == 0)
    assert all(threes.matches(str(number)) == (number % 3 == 0) for number in range(200))
    assert [len(row) for row in threes.edges] == [3, 3, 3]
    assert Dfa.explore(0, edges_of, lambda rest: False).is_empty
    with pytest.raises(wb.LimitError):
        Dfa.explore(0, lambda n: [(charset.ALL, n + 1)], bool)
