"""Whether a text is valid, as lark's own loader and Earley parser decide it."""

from __future__ import annotations

import re
import warnings
from pathlib import PurePath
from typing import Any

import lark
from lark.grammar import NonTerminal, RuleOptions
from lark.load_grammar import load_grammar

from workbench.constraints.cfg.syntax import File
from workbench.errors import ConstraintError


class Judge:
    """`files` holds the imported files as they were read, so that lark opens none."""

    def __init__(self, text: str, start: str, files: dict[tuple[str | None, str], File]) -> None:
        self._text, self._start, self._files = text, start, files
        self._parsers: dict[str, lark.Lark] = {}

    def accepts(self, text: str) -> bool:
        # What the first lexer accepts the second does too, but in time quadratic in a terminal.
        return any(self._parses(lexer, text) for lexer in ("dynamic", "dynamic_complete"))

    def _parses(self, lexer: str, text: str) -> bool:
        if lexer not in self._parsers:
            self._parsers[lexer] = self._parser(lexer)
        return parses(self._parsers[lexer], text)

    def _parser(self, lexer: str) -> lark.Lark:
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                grammar, _ = load_grammar(self._text, "<grammar>", [self._imported], False)  # type: ignore[no-untyped-call]
                grammar.rule_defs = _reached(grammar.rule_defs, self._start)
                _name_groups(grammar.rule_defs)
                return lark.Lark(grammar, lexer=lexer, start=self._start, ambiguity="forest")
        except (lark.LarkError, re.error) as error:
            raise ConstraintError(
                f"lark refuses this grammar: {error}", "1:1", "Mend it."
            ) from None

    def _imported(self, folder: str | None, name: str) -> tuple[str, str]:
        file = self._files[folder, PurePath(name).as_posix()]
        return file.path, file.text


def parses(parser: lark.Lark, text: str) -> bool:
    try:
        parser.parse(text)
    except (lark.ParseError, lark.UnexpectedInput):
        return False
    except RuntimeError as error:
        # Lark raises this when ignored text at the end gives it more than one whole parse.
        if "multiple start symbol items" not in str(error):
            raise
    return True


def _reached(rules: list[Any], start: str) -> list[Any]:
    waiting = {rule[0]: rule for rule in rules if rule[2] is not None}
    reached = [waiting.pop(start)]
    for _, _, tree, _ in reached:
        for symbol in tree.scan_values(lambda value: isinstance(value, NonTerminal)):
            if symbol.name in waiting:
                reached.append(waiting.pop(symbol.name))
    return reached


def _name_groups(rules: list[Any]) -> None:
    """Make each group a rule, or lark multiplies 20 optional parts out to a million rules."""
    for _, parameters, tree, _ in list(rules):
        if parameters:
            continue
        for parent in tree.find_pred(lambda part: part.data in ("expansion", "expr")):
            for index, child in enumerate(parent.children):
                if isinstance(child, lark.Tree) and child.data != "value":
                    name = f"__group_{len(rules)}"
                    body = lark.Tree("expansions", [lark.Tree("expansion", [child])])
                    rules.append((name, (), body, RuleOptions()))
                    parent.children[index] = lark.Tree("value", [NonTerminal(name)])
