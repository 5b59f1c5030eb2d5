"""A set of strings that grows one at a time, and keeps most of its grammar when it does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from os.path import commonprefix

from workbench.grammar.nodes import EPSILON, NOTHING, Node, choice, literal, seq, words

_FEW = 12


class WordSet:
    """An immutable radix tree whose leaves are short lists.

    Adding a word makes new nodes only along its path, so the thousandth key of an object costs
    no more than the twentieth.

    >>> sorted(WordSet(["a"]).plus("ab").plus("a"))
    ['a', 'ab']
    """

    def __init__(
        self, here: Iterable[str] = (), below: dict[str, tuple[str, WordSet]] | None = None
    ) -> None:
        self._here = tuple(here)
        self._below = below or {}  # by first character: a prefix, and what follows it

    def plus(self, word: str) -> WordSet:
        if word in self._here:
            return self
        if not word or (len(self._here) < _FEW and not self._below):
            return WordSet((*self._here, word), self._below)
        prefix, child = self._below.get(word[0], (word, WordSet()))
        shared = commonprefix([prefix, word])
        if shared != prefix:
            child = WordSet((), {prefix[len(shared)]: (prefix[len(shared) :], child)})
        branch = (shared, child.plus(word[len(shared) :]))
        return WordSet(self._here, {**self._below, word[0]: branch})

    def __contains__(self, word: str) -> bool:
        if word in self._members:
            return True
        prefix, child = self._below.get(word[:1], ("", None))
        return child is not None and word.startswith(prefix) and word[len(prefix) :] in child

    def __iter__(self) -> Iterator[str]:
        yield from self._here
        for prefix, child in self._below.values():
            yield from (prefix + rest for rest in child)

    @cached_property
    def _members(self) -> frozenset[str]:
        return frozenset(self._here)

    @property
    def node(self) -> Node:
        return self._after("")

    def _after(self, prefix: str) -> Node:
        nodes = self.__dict__.setdefault("_nodes", {})
        if prefix not in nodes:
            options = [child._after(start) for start, child in self._below.values()]
            body = choice(words(self._here) if self._here else NOTHING, *options)
            nodes[prefix] = seq(literal(prefix) if prefix else EPSILON, body)
        node: Node = nodes[prefix]
        return node
