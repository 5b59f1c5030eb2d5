"""A context-free grammar in Lark's notation."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import lark

from workbench.constraints.base import Constraint, Narrowing
from workbench.constraints.cfg.modules import Modules
from workbench.constraints.cfg.rules import Rules
from workbench.constraints.written import grammar_text
from workbench.errors import ConstraintError, LimitError


class Cfg(Constraint):
    kind = "lark"

    def __init__(
        self, text: str, start: str, import_paths: Sequence[str], max_whitespace: int
    ) -> None:
        self._text, self.start = text, start
        self.import_paths, self.max_whitespace = import_paths, max_whitespace
        modules = Modules(text, import_paths)
        try:
            rules = Rules(modules, start, max_whitespace)
        except LimitError as error:
            raise LimitError(error.cause, error.where or "%ignore", error.hint) from None
        self.grammar, self._ignored, self._files = rules.root, rules.ignored, modules.files
        self._parsers: dict[str, lark.Lark] = {}

    @property
    def text(self) -> str:
        return self._text

    def matches(self, text: str) -> bool:
        # What the first lexer accepts the second does too, but in time quadratic in a terminal.
        return any(self._parses(lexer, text) for lexer in ("dynamic", "dynamic_complete"))

    def narrowings(self) -> Sequence[Narrowing]:
        if self._ignored is None:
            return ()
        where = self.locate(self._ignored.source)
        found = []
        if self._ignored.bounds_whitespace:
            what = f"a run of ignored whitespace has at most {self.max_whitespace} characters"
            found.append(Narrowing(where, what, "max_whitespace"))
        if self._ignored.narrows_terminals:
            what = "nothing is ignored before a text that may be the start of more to ignore"
            found.append(Narrowing(where, what))
        return found

    def _parses(self, lexer: str, text: str) -> bool:
        if lexer not in self._parsers:
            self._parsers[lexer] = self._parser(lexer)
        try:
            self._parsers[lexer].parse(text)
        except (lark.ParseError, lark.UnexpectedInput):
            return False
        return True

    def _parser(self, lexer: str) -> lark.Lark:
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                return lark.Lark(
                    self.text,
                    lexer=lexer,
                    start=self.start,
                    ambiguity="forest",
                    source_path="<grammar>",
                    import_paths=[self._imported],
                )
        except (lark.GrammarError, re.error) as error:
            raise ConstraintError(
                f"lark refuses this grammar: {error}", "1:1", "Mend it."
            ) from None

    def _imported(self, folder: str | None, name: str) -> tuple[str, str]:
        """Gives lark the files as they were read, so that it opens none."""
        file = self._files[folder, PurePath(name).as_posix()]
        return file.path, file.text

    def __repr__(self) -> str:
        return f"cfg({self.text!r})"


def cfg(
    text: str,
    *,
    start: str = "start",
    import_paths: Iterable[str | os.PathLike[str]] = (),
    max_whitespace: int = 64,
) -> Cfg:
    """The texts that Lark's Earley parser accepts with ``lexer="dynamic_complete"``.

    `%import` reads lark's own library and the folders in `import_paths`. A generated run of
    ignored whitespace has at most `max_whitespace` characters.

    >>> sums = cfg('''
    ...     start: start "+" INT | INT
    ...     %import common (INT, WS)
    ...     %ignore WS
    ... ''')
    >>> sums.matches("1 + 20")
    True
    """
    if not isinstance(max_whitespace, int) or max_whitespace < 0:
        raise ConstraintError("max_whitespace is not a count", hint="Pass an int of 0 or more.")
    folders = [import_paths] if isinstance(import_paths, str | os.PathLike) else import_paths
    return Cfg(grammar_text(text), start, tuple(map(str, folders)), max_whitespace)
