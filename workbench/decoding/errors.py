"""Generations that gave no valid answer. Each keeps what there was."""

from __future__ import annotations

from typing import Any

from workbench.decoding.trace import Trace
from workbench.errors import WorkbenchError


class GenerationError(WorkbenchError):
    """No valid answer came. `text` is what was written, and `trace` how."""

    # From a batch: each prompt's output or None, and the error of each one that failed.
    results: list[Any]
    errors: dict[int, Exception]

    def __init__(self, message: str, text: str, trace: Trace) -> None:
        super().__init__(message, text, trace)
        self.text, self.trace = text, trace

    def __str__(self) -> str:
        return str(self.args[0])


class TruncatedError(GenerationError):
    """The token limit, the context's end or a stop string came before the answer was complete."""
