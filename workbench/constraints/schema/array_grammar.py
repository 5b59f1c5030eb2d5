"""The grammar of an array case, from after its opening bracket."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from workbench.constraints.schema import distinct
from workbench.constraints.schema.arrays import Items, State
from workbench.constraints.schema.cases import ANYTHING, Arrays, Objects, Strings, Term
from workbench.constraints.schema.syntax import END_ARRAY
from workbench.grammar.nodes import (
    DOUBT,
    EPSILON,
    NOTHING,
    Choice,
    Node,
    Recall,
    Rule,
    Seq,
    Words,
    choice,
    repeat,
    seq,
)

if TYPE_CHECKING:
    from workbench.constraints.schema.grammar import Builder

_OPENINGS: dict[type, Node] = {Strings: Words(['"']), Objects: Words(["{"]), Arrays: Words(["["])}


class ArrayGrammar:
    """Each method gives all the rest of the array."""

    def __init__(self, builder: Builder, case: Arrays) -> None:
        self.builder, self.case, self.syntax = builder, case, builder.syntax
        self.unique = case.unique and case.most not in (0, 1)
        self._afters: dict[State, Node] = {}

    @cached_property
    def items(self) -> Items:
        return Items(self.builder.algebra, self.case)

    def inside(self) -> Node:
        case = self.case
        if case.prefix or case.contains or case.excluded or self.unique:
            first, can_end = self._item(self.items.start), self.items.can_end(self.items.start)
        else:
            first, can_end = self._counted(0), case.least == 0
        return choice(first, END_ARRAY) if can_end else first

    def _counted(self, done: int) -> Node:
        """One or more items that are all alike, after `done` others."""
        case = self.case
        if case.most == done:
            return NOTHING
        item = self.builder.value(case.rest)
        if isinstance(item, Choice | Seq):  # It is used twice, so a call saves a copy.
            item = Rule(case.rest.where or "item", item)
        most = None if case.most is None else case.most - done - 1
        more = repeat(seq(self.syntax.comma, item), max(case.least - done - 1, 0), most)
        return seq(item, more, self.syntax.close_array, source=case.rest.where or None)

    def _moves(self, state: State) -> list[tuple[Term, State]]:
        return [move for move in self.items.moves(state) if self.items.viable(move[1])]

    def _item(self, state: State) -> Node:
        """The rest, from an item on."""
        if not self.unique and self.items.is_settled(state):
            return self._counted(state.items)
        options = [
            Seq((self.builder.value(term), self._recall(after)), term.where or None)
            for term, after in self._moves(state)
        ]
        return choice(*options)

    def _after(self, state: State) -> Node:
        """The rest, from after an item."""
        after = self._afters.get(state)
        if after is None:
            more = self.builder.later(lambda: self._item(state)) if self._moves(state) else NOTHING
            after = choice(seq(self.syntax.comma, more), self._close(state))
            if state.unused is ANYTHING:
                self._afters[state] = after
        return after

    def _close(self, state: State) -> Node:
        return self.syntax.close_array if self.items.can_end(state) else NOTHING

    def _recall(self, state: State) -> Node:
        """The rest, from after an item that later ones may have to differ from."""
        if not self.unique or state.items == self.case.most:
            return self._after(state)
        algebra = self.builder.algebra
        known: dict[bytes, Node] = {}

        def after(text: bytes) -> Node:
            unused = distinct.without(algebra, state.unused, distinct.parse(text))
            return self._after(state._replace(unused=unused))

        def then(backwards: Iterator[int]) -> Node:
            text = distinct.last_value(backwards)
            if text not in known:
                known.clear()  # The tokens of one mask mostly end the same value.
                known[text] = self.builder.guarded(lambda: after(text))
            return known[text]

        # If two values could come next, one is left whatever this item was.
        moves = self._moves(state)
        more = DOUBT if moves else NOTHING
        if any(distinct.size_at_least(algebra, term) >= 2 for term, _ in moves):
            kinds = {type(case) for term, _ in moves for case in algebra.cases(term)}
            opening = _OPENINGS.get(kinds.pop(), EPSILON) if len(kinds) == 1 else EPSILON
            more = seq(self.syntax.comma, opening, DOUBT)
        return Recall(then, choice(more, self._close(state)))
