"""The text of a grammar, as users hand it over."""

from __future__ import annotations

from workbench.errors import ConstraintError
from workbench.grammar import limits


def grammar_text(text: str) -> str:
    """A grammar as a user gave it, without the marks that an editor may have added."""
    if not isinstance(text, str):
        cause = f"a grammar is a str, not {type(text).__name__}"
        raise ConstraintError(cause, hint="For a file, pass its text.")
    limits.TEXT.check(len(text), "1:1")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
