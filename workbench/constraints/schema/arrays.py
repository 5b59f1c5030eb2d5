"""Array cases: their algebra, and the ways to write one item after another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from workbench.constraints.schema import distinct
from workbench.constraints.schema.cases import (
    ANYTHING,
    ARRAY,
    Arrays,
    Contains,
    Term,
    lesser,
    outside,
    within,
)
from workbench.errors import ConstraintError
from workbench.grammar.dfa import MANY

if TYPE_CHECKING:
    from workbench.constraints.schema.algebra import Algebra


def meet(algebra: Algebra, a: Arrays, b: Arrays) -> list[Arrays]:
    least, most = max(a.least, b.least), lesser(a.most, b.most)
    if not within(least, 0, most):
        return []
    length = max(len(a.prefix), len(b.prefix))
    both = Arrays(
        tuple(algebra.both(a.item(index), b.item(index)) for index in range(length)),
        algebra.both(a.rest, b.rest),
        least,
        most,
        a.unique or b.unique,
        tuple(dict.fromkeys(a.contains + b.contains)),
        tuple(dict.fromkeys(a.excluded + b.excluded)),
        a.where or b.where,
    )
    return [both]


def minus(algebra: Algebra, a: Arrays, b: Arrays) -> list[Arrays]:
    if not within(max(a.least, b.least), 0, lesser(a.most, b.most)):
        return [a]
    if b.unique and not a.unique and within(2, 0, lesser(a.most, b.most)):
        if not b.prefix and not a.prefix and algebra.clash(a.rest, b.rest):
            b = replace(b, most=0)  # they can share the empty array only
        else:
            raise ConstraintError(
                "an array that must have two equal items cannot be generated exactly",
                f"{b.where}/uniqueItems",
                "Take uniqueItems out of the not, oneOf or if, or put it on every branch.",
            )
    ways = list(b.excluded)
    for term, least, most in b.contains:
        counts = outside(least, most)
        ways += [replace(ARRAY, contains=(Contains(term, *count),)) for count in counts]
    if b.prefix or b.rest is not ANYTHING:
        taken = Arrays(b.prefix, b.rest, b.least, b.most, where=b.where)
        ways.append(replace(ARRAY, excluded=(taken,)))
    else:
        ways += [Arrays((), ANYTHING, *count) for count in outside(b.least, b.most)]
    return [case for way in ways for case in meet(algebra, a, way)]


def has_value(algebra: Algebra, case: Arrays) -> bool:
    if not (case.prefix or case.unique or case.contains or case.excluded):
        return case.least == 0 or algebra.inhabited(case.rest)
    items = Items(algebra, case)
    return items.has_enough_values() and items.viable(items.start)


class State(NamedTuple):
    """An array that is partly written."""

    items: int  # how many, as far as that matters
    owed: int  # a bit for each excluded case that the array could still turn out to be in
    found: tuple[int, ...]  # how many items each `contains` has had
    unused: Term  # under uniqueItems, the values that are left


class Items:
    """The states of an array case, and which of them can still be finished."""

    def __init__(self, algebra: Algebra, case: Arrays) -> None:
        self.algebra, self.case = algebra, case
        self._horizon = max(
            max(len(other.prefix), other.least, 0 if other.most is None else other.most + 1)
            for other in (case, *case.excluded)
        )
        self._viable: dict[State, bool] = {}
        self.start = State(0, (1 << len(case.excluded)) - 1, (0,) * len(case.contains), ANYTHING)

    def has_enough_values(self) -> bool:
        """Whether uniqueItems leaves enough values to reach minItems.

        The search for an ending does not keep its own items apart. That is exact where it needs
        at most one, or where all items are alike and enough, or where values never run out.
        """
        case = self.case
        if not case.unique or not within(2, 0, case.most):
            return True
        if not (case.prefix or case.contains or case.excluded):
            return distinct.has_at_least(self.algebra, case.rest, case.least)
        demands = [case.least, *(least for _, least, _ in case.contains)]
        if case.prefix:
            single = case.least <= 1 and not (case.contains or case.excluded)
        else:
            lengths = any(x.prefix or x.most is not None for x in case.excluded)
            single = max(demands) <= 1 and not lengths
        if single or self._is_bottomless():
            return True
        raise ConstraintError(
            "uniqueItems cannot be enforced exactly where several items with different schemas "
            "are required, and some have few values",
            f"{case.where}/uniqueItems",
            "Give every item the same schema, or list the allowed arrays in an enum.",
        )

    def _is_bottomless(self) -> bool:
        length = max(len(other.prefix) for other in (self.case, *self.case.excluded))
        return all(
            distinct.size_at_least(self.algebra, term) >= MANY
            for index in range(length + 1)
            for term, _ in self._pieces(self.start._replace(items=index))
        )

    def is_settled(self, state: State) -> bool:
        """Whether only the count and the schema of the remaining items are left to care about."""
        return (
            not state.owed
            and state.items >= len(self.case.prefix)
            and all(
                most is None and found >= least
                for (_, least, most), found in zip(self.case.contains, state.found, strict=True)
            )
        )

    def can_end(self, state: State) -> bool:
        case = self.case
        return (
            state.items >= case.least
            and all(found >= c.least for c, found in zip(case.contains, state.found, strict=True))
            and not any(
                state.owed >> index & 1 and within(state.items, other.least, other.most)
                for index, other in enumerate(case.excluded)
            )
        )

    def _pieces(self, state: State) -> list[tuple[Term, int]]:
        case, shift = self.case, len(self.case.excluded)
        tests = [
            (other.item(state.items), 1 << index)
            for index, other in enumerate(case.excluded)
            if state.owed >> index & 1
        ]
        for index, (term, least, most) in enumerate(case.contains):
            if most is not None or state.found[index] < least:
                tests.append((term, 1 << shift + index))
        return self.algebra.split(self.algebra.both(case.item(state.items), state.unused), tests)

    def moves(self, state: State) -> Iterator[tuple[Term, State]]:
        """The values that the next item can take, each with the state after it."""
        case, shift = self.case, len(self.case.excluded)
        if state.items == case.most:
            return
        for term, missed in self._pieces(state):
            found = []
            for index, (_, least, most) in enumerate(case.contains):
                count = state.found[index] + (not missed >> shift + index & 1)
                found.append(min(count, least) if most is None else count)
            if all(within(n, 0, c.most) for c, n in zip(case.contains, found, strict=True)):
                items = min(state.items + 1, self._horizon)
                yield term, State(items, state.owed & ~missed, tuple(found), state.unused)

    def viable(self, state: State) -> bool:
        return self.algebra.reaches(
            state, self._onward, self._verdict, self._viable, self.case.where
        )

    def _onward(self, state: State) -> Iterator[State]:
        afters = [after for _, after in self.moves(state)]
        return iter(sorted(afters, key=lambda after: (after.owed.bit_count(), -sum(after.found))))

    def _verdict(self, state: State) -> bool | None:
        if self.can_end(state):
            return True
        return bool(self._pieces(state)) if self.is_settled(state) else None
