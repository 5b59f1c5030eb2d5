"""A finished, validated answer."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

from workbench.constraints.reasoning import Reasoned
from workbench.decoding.trace import Trace


class Output(str):
    """The answer's text, with its parsed `value` and its `trace`.

    >>> import workbench as wb
    >>> model = wb.from_script(wb.Vocabulary([b"7", None], [1]), lambda output: [1, 9])
    >>> out = model("Pick a number.", int)
    >>> out, out.value, len(out.trace)
    ('7', 7, 2)
    """

    trace: Trace
    reasoning: str | None  # what came before the answer, under `wb.Reasoning`

    def __new__(cls, text: str, trace: Trace, reasoning: str | None = None) -> Self:
        output = super().__new__(cls, text)
        output.trace, output.reasoning = trace, reasoning
        return output

    @cached_property
    def value(self) -> Any:
        constraint = self.trace.constraint
        if constraint is None:
            return str(self)
        return (constraint.answer if isinstance(constraint, Reasoned) else constraint).parse(
            str(self)
        )

    @property
    def closed_early(self) -> bool:
        """Whether `on_limit="close"` ended it, and not the model."""
        return self.trace.finish == "closed"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # as for any str; a copy would take the whole vocabulary along

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.trace, self.reasoning)
