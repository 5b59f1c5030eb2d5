"""What a state means: the characters that it expects, and where in the constraint it stands."""

from __future__ import annotations

from typing import NamedTuple

from workbench.engine.automaton import Automaton
from workbench.engine.kernels import layout as L
from workbench.grammar.charset import CharSet
from workbench.grammar.nodes import Node, Rule, Source


class Thread(NamedTuple):
    chars: CharSet  # the next character, or the one that is half read
    rest: str  # in a fixed text, all that is left of it
    node: Node
    source: Source  # the node's own, or that of the nearest part around it that has one
    rules: tuple[Rule, ...]  # open rules, outermost first, less those whose last part has begun
    sources: tuple[Source, ...]  # where each of the open calls stands, outermost first
    counter: int  # in a counted repeat of characters or a machine, which character this is
    escaped: bool  # inside a JSON string
    unfinished: bool  # between the bytes of one character


def rest_of_word(automaton: Automaton, at: int) -> str:
    """The text from the code point at `at` to the end of its word."""
    memory, end = automaton.memory, at
    while not memory.item(end) & L.LAST:
        end += 1
    return "".join(map(chr, (memory[at : end + 1] & (L.LAST - 1)).tolist()))


def class_of(automaton: Automaton, pc: int) -> CharSet:
    memory = automaton.memory
    record = memory.item(pc + L.OPERAND)
    return tuple(memory[record + L.BOUNDS :][: memory.item(record + L.SIZE)].tolist())


def threads(automaton: Automaton, state: int) -> list[Thread]:
    """Every way in which a state can go on. Of an ambiguous stack, one reading is given."""
    found = []
    stacks: dict[int, list[int]] = {}
    for pc, reg, frame, part in automaton.rows(state) if state else ():
        if part & L.VETO:
            continue
        if frame not in stacks:
            stacks[frame] = _calls(automaton, frame)
        calls = [automaton.program.origin(call) for call in stacks[frame]]
        origin = automaton.program.origin(pc)
        opened = [rule for call in calls for rule in (call.rule, call.node)] + [origin.rule]
        rules = [
            rule
            for rule, outer in zip(opened, [None, *opened], strict=False)
            if isinstance(rule, Rule) and rule is not outer
        ]
        rest = rest_of_word(automaton, reg) if automaton.memory.item(pc) == L.WORDS else ""
        found.append(
            Thread(
                chars=(ord(rest[0]), ord(rest[0]) + 1) if rest else class_of(automaton, pc),
                rest=rest,
                node=origin.node,
                source=origin.source,
                rules=tuple(rules),
                sources=tuple(call.source for call in calls),
                counter=0 if rest else reg,
                escaped=bool(origin.escaped),
                unfinished=part != 0,
            )
        )
    return found


def _calls(automaton: Automaton, frame: int) -> list[int]:
    """The calls on a shortest way from the start down to `frame`, outermost first."""
    reached: dict[int, tuple[int, int]] = {}
    queue = [frame]
    for inner in queue:
        for call, _, outer in automaton.returns(inner):
            if outer not in reached and outer != frame:
                reached[outer] = (call, inner)
                queue.append(outer)
        if 0 in reached:
            break
    calls, at = [], 0
    while at != frame:
        call, at = reached[at]
        calls.append(call)
    return calls
