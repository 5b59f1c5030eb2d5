"""A set of strings that grows one at a time, and keeps most of its grammar when it does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from workbench.grammar.nodes import NOTHING, Node, choice, literal, seq, words

_BATCH = 24
_DEEPEST = 100  # characters; words that share more than this stay in one list


class WordSet:
    """An immutable trie in which new words wait in a short list, and move down in batches.

    So the thousandth key of an object costs little more than the twentieth.

    >>> sorted(WordSet(["a"]).plus(["ab"]))
    ['a', 'ab']
    """

    __slots__ = ("_below", "_branches", "_here", "_node")

    def __init__(self, here: Iterable[str] = ()) -> None:
        self._here = dict.fromkeys(here)
        self._below: dict[str, tuple[WordSet, Node]] = {}  # by first character
        self._branches: Node = NOTHING
        self._node: Node | None = None

    def plus(self, more: Iterable[str], depth: int = 0) -> WordSet:
        grown = WordSet(chain(self._here, more))
        grown._below, grown._branches = self._below, self._branches
        if len(grown._here) > _BATCH and depth < _DEEPEST:
            groups: dict[str, list[str]] = {}
            for word in filter(None, grown._here):
                groups.setdefault(word[0], []).append(word[1:])
            grown._here, grown._below = dict.fromkeys(grown._here.keys() & {""}), dict(self._below)
            for first, rests in groups.items():
                child = self._below.get(first, (WordSet(),))[0].plus(rests, depth + 1)
                grown._below[first] = (child, seq(literal(first), child.node))
            grown._branches = choice(*(node for _, node in grown._below.values()))
        return grown

    def __contains__(self, word: str) -> bool:
        below = self._below.get(word[:1])
        return word in self._here or (below is not None and word[1:] in below[0])

    def __iter__(self) -> Iterator[str]:
        yield from self._here
        for first, (child, _) in self._below.items():
            yield from (first + rest for rest in child)

    @property
    def node(self) -> Node:
        if self._node is None:
            self._node = choice(words(list(self._here)), self._branches)
        return self._node
