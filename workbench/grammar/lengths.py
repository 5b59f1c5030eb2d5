"""After how many characters each state of a length-limited machine may be entered."""

from __future__ import annotations

from workbench.grammar import limits
from workbench.grammar.nodes import Machine

NO_BOUND = 2**31 - 1


def admissible_counts(machine: Machine) -> list[list[tuple[int, int]]]:
    """For each state, the inclusive ranges of counts that can lead to an allowed length."""
    least, most = machine.least, machine.most
    before: list[set[int]] = [set() for _ in machine.edges]
    for state, edges in enumerate(machine.edges):
        for _, target in edges:
            before[target].add(state)

    # From `least` on, only the distance to the nearest accepting state matters.
    counts: list[list[tuple[int, int]]] = [[] for _ in machine.edges]
    frontier, live, distance = set(machine.accepting), set[int](), 0
    while frontier and (most is None or least + distance <= most):
        for state in frontier:
            counts[state].append((least, NO_BOUND if most is None else most - distance))
        live |= frontier
        frontier = {source for state in frontier for source in before[state]} - live
        distance += 1

    # Below it, go back a count at a time until the set of live states stops changing.
    work = 0
    for count in range(least - 1, -1, -1):
        earlier = {source for state in live for source in before[state]}
        low = 0 if earlier == live else count
        for state in earlier:
            joins = counts[state] and counts[state][-1][0] == count + 1
            counts[state].append((low, counts[state].pop()[1] if joins else count))
        if low == 0:
            break
        live = earlier
        work += len(live)
        limits.LENGTH_WORK.check(work, str(machine.source or ""))
    return counts
