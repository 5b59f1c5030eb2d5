"""The errors that every layer shares."""

from __future__ import annotations

import importlib
from types import ModuleType


class WorkbenchError(Exception):
    """The base of every error that the workbench raises on purpose."""


class ConstraintError(WorkbenchError, ValueError):
    """A constraint that is malformed, matches nothing, or cannot be enforced exactly.

    `where` is the place in the constraint: a JSON pointer such as ``#/properties/age/maximum``,
    or ``line:column``. `hint` is the way out.
    """

    def __init__(self, cause: str, where: str = "", hint: str = "") -> None:
        super().__init__(cause, where, hint)
        self.cause, self.where, self.hint = cause, where, hint

    def __str__(self) -> str:
        text = f"{self.where}: {self.cause}" if self.where else self.cause
        return f"{text}. {self.hint}" if self.hint else f"{text}."


class LimitError(ConstraintError):
    """A constraint past one of the limits in `workbench.grammar.limits`."""


class MatcherError(WorkbenchError, ValueError):
    """A matcher was given a token that its mask forbids, or arguments that it cannot use."""


class MissingExtraError(WorkbenchError, ImportError):
    """An optional library is not installed."""


def require(module: str, package: str | None = None) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Run: pip install {package or module}"
        ) from error
