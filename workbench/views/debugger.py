"""The schema debugger: a constraint and a sample text, edited side by side."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.backends import spelling
from workbench.backends.native import NativeCompiled
from workbench.backends.spec import Spec
from workbench.constraints import json_prefix, sample
from workbench.constraints.automaton import StateGraph
from workbench.constraints.base import Constraint
from workbench.constraints.explain import ExplainError
from workbench.constraints.python_types import as_constraint
from workbench.constraints.reader import decoded, encoded, reader_of
from workbench.constraints.token_walk import vocabulary_of
from workbench.constraints.wording import visible
from workbench.decoding.errors import GenerationError
from workbench.decoding.trace import Trace
from workbench.engine.vocabulary import Vocabulary
from workbench.errors import ConstraintError, MatcherError
from workbench.views import cards
from workbench.views.session import Assets, Atlas
from workbench.views.trace import TraceSession
from workbench.views.widget import View

_NOTATIONS = ("json_schema", "regex", "lark", "gbnf", "choice")
_WORD = re.compile(r"\w+|\S")


class Debugger(View):
    """`constraint` is the last one that compiled, `text` the sample, and `trace` the last run."""

    def __init__(self, constraint: Constraint, model: Any, text: str, prompt: str) -> None:
        self.constraint, self.text = constraint, text
        self._model = model if callable(model) and hasattr(model, "vocabulary") else None
        self._vocabulary = None if model is None else vocabulary_of(model)
        self._assets = Assets()
        self._runs = TraceSession(self._assets)
        editable = constraint.kind in _NOTATIONS
        self._options = Spec.of(constraint).options if editable else {}
        self._first_kind = constraint.kind
        source = _compact(constraint) if constraint.kind == "json_schema" else constraint.text
        spacing = {name: getattr(constraint, name, default) for name, default in _DEFAULTS.items()}
        self._draft = {"kind": constraint.kind, "source": source, **spacing}
        self._problem: ConstraintError | None = None
        self._forget()
        start = {
            "draft": self._draft,
            "editable": editable,
            "text": text,
            "prompt": prompt,
            "generates": self._model is not None,
            "vocabulary": self._vocabulary and self._assets.vocabulary(self._vocabulary),
        }
        own: dict[str, Callable[..., Any]] = {"check": self._check, "details": self._details}
        own |= {"expand": self._expand, "generate": self._generate, "sample": self._sample}
        super().__init__("debugger", start, self._runs.methods | own)

    @property
    def trace(self) -> Trace | None:
        return self._runs.traces[-1] if self._runs.traces else None

    def __repr__(self) -> str:
        return f"<Debugger of {self.constraint!r}>"

    def _forget(self) -> None:
        self._atlas: Atlas | None = None
        self._compiled: NativeCompiled | None = None
        self._audit: str | None = None

    def _check(self, draft: dict[str, str], text: str, cursor: int) -> dict[str, Any]:
        """All that follows a keystroke."""
        if draft != self._draft:
            self._draft, self._problem = draft, None
            try:
                self.constraint = self._built(draft)
                self._forget()
            except ConstraintError as error:
                self._problem = error
        self.text = text
        found, source = self.constraint.explain(text), draft["source"]
        if self._problem:
            blamed = _place(source, self._problem.where)
        elif found.span or not found.source:
            blamed = found.span
        else:
            blamed = None if found.option else _place(source, found.source)
        return {
            "problem": self._problem and str(self._problem),
            "verdict": cards.explanation_body(found),
            "offset": found.offset,
            "isInvalid": found.verdict == "invalid",
            "blamed": blamed if self._problem or found.verdict != "unfinished" else None,
            "cursor": self._at_cursor(cursor),
            "automaton": self._drawn(cursor) if self._atlas else None,
            "isStale": self._audit is None,
        }

    def _built(self, draft: dict[str, str]) -> Constraint:
        kind, source = draft["kind"], draft["source"]
        if kind not in _NOTATIONS:
            raise ConstraintError(f"{kind} cannot be edited", hint="Debug one of its parts.")
        options = dict(self._options) if kind == self._first_kind else {}
        if kind == "json_schema":
            options |= {name: draft[name] for name in _DEFAULTS}
        return Spec(kind, _options(source) if kind == "choice" else source, options).build()

    def _live(self, cursor: int) -> str:
        """The sample up to the cursor, or up to its first masked character if that is earlier."""
        data = encoded(self.text[:cursor])
        return decoded(data[: reader_of(self.constraint).read(data).taken])

    def _at_cursor(self, cursor: int) -> dict[str, Any]:
        reader, text = reader_of(self.constraint), self._live(cursor)
        data = encoded(text)
        state = reader.read(data).state
        found = {
            "isEarlier": len(text) < cursor,
            "where": list(map(visible, reader.where(data))),
            "isPath": reader.is_json,
            "expected": reader.expected(state, data),
        }
        if self._vocabulary is not None:
            found["mask"] = self._assets.mask(self._mask(self._vocabulary, text))
        return found

    def _mask(self, vocabulary: Vocabulary, text: str) -> NDArray[np.int32]:
        self._compiled = self._compiled or NativeCompiled(self.constraint, vocabulary)
        matcher, words = self._compiled.matcher(), np.zeros(vocabulary.words, np.int32)
        with contextlib.suppress(MatcherError):  # no token follows a text that none can spell
            for token in spelling.encode(vocabulary, text):
                matcher.advance(token)
            matcher.fill_bitmask(words)
        return words

    def _drawn(self, cursor: int) -> dict[str, Any] | None:
        self._atlas = self._atlas or Atlas(StateGraph(self.constraint), self._assets)
        return self._atlas.at(self._live(cursor))

    def _details(self, cursor: int) -> dict[str, Any]:
        """The slower views, which the browser asks for once the typing pauses."""
        audit = self.constraint.audit
        self._audit = self._audit or cards.audit_body(audit(self._vocabulary, samples=3))
        return {"audit": self._audit, "automaton": self._drawn(cursor)}

    def _expand(self, part: str | None, cursor: int) -> dict[str, Any] | None:
        if self._atlas:
            self._atlas.expand(part)
        return self._drawn(cursor)

    def _sample(self, seed: int) -> str:
        return sample.samples(self.constraint, 1, seed)[0]

    def _generate(self, prompt: str) -> dict[str, Any]:
        assert self._model is not None
        try:
            trace = self._model(prompt, self.constraint, max_tokens=200).trace
        except GenerationError as error:
            trace = error.trace
        return {"text": trace.text, "start": self._runs.start([trace])}


_DEFAULTS = {"key_order": "declared", "whitespace": "flexible"}


def debug(constraint: Any, model: Any = None, *, text: str = "", prompt: str = "") -> Debugger:
    """A widget in which to edit a constraint beside a sample text.

    A tokenizer will do for `model`, but then nothing can be generated.

    >>> import workbench as wb
    >>> debug(wb.regex("[0-9]+"), text="12a").constraint
    regex('[0-9]+')
    """
    if not isinstance(text, str) or not isinstance(prompt, str):
        raise ExplainError("text and prompt are strings. For a value, pass json.dumps(value).")
    return Debugger(as_constraint(constraint), model, text, prompt)


def _options(source: str) -> Any:
    try:
        return json.loads(source)
    except json.JSONDecodeError as error:
        where, hint = f"{error.lineno}:{error.colno}", 'Write a list, such as ["yes", "no"].'
        raise ConstraintError(error.msg, where, hint) from None


def _place(source: str, where: str) -> tuple[int, int] | None:
    """The offsets in a constraint's text of a ``line:column`` or a JSON pointer."""
    if found := re.fullmatch(r"(\d+):(\d+)", where):
        lines = source.split("\n")[: int(found[1]) - 1]
        start = sum(map(len, lines)) + len(lines) + int(found[2]) - 1
        word = _WORD.match(source, start)
        return (start, word.end()) if word else (start, start + 1)
    return json_prefix.span_of(source, where.removeprefix("#"))


def _compact(constraint: Any) -> str:
    """A schema with each part that fits on one line."""

    def lines(value: Any, indent: str, used: int) -> str:
        flat, inner = json.dumps(value, ensure_ascii=False, default=float), indent + "  "
        if used + len(flat) <= 58 or not (value and isinstance(value, dict | list)):
            return flat
        is_list = isinstance(value, list)
        keys = [
            inner + ("" if is_list else f"{json.dumps(k, ensure_ascii=False)}: ") for k in value
        ]
        items = zip(keys, value if isinstance(value, list) else value.values(), strict=True)
        body = ",\n".join(key + lines(item, inner, len(key)) for key, item in items)
        return f"{flat[0]}\n{body}\n{indent}{flat[-1]}"

    return lines(constraint.schema, "", 0)
