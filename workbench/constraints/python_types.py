"""Python types as constraints, through Pydantic."""

from __future__ import annotations

import datetime
import enum
import functools
import re
import types
import typing
from collections.abc import Callable
from typing import Any

from workbench.constraints.base import Constraint
from workbench.constraints.choice import choice
from workbench.constraints.regex import regex
from workbench.constraints.schema import json_schema
from workbench.constraints.schema.formats import DATE
from workbench.errors import ConstraintError, WorkbenchError

_INTEGER = r"[+-]?(?:0|[1-9][0-9]*)"
TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"

# At top level these are bare text: how each is spelled, and how that is read.
_BARE: dict[Any, tuple[str, Callable[[str], Any]]] = {
    str: (r"(?s:.*)", str),
    int: (_INTEGER, int),
    float: (rf"{_INTEGER}(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?", float),
    bool: ("True|False", "True".__eq__),
    datetime.date: (DATE, datetime.date.fromisoformat),
    datetime.time: (TIME, datetime.time.fromisoformat),
    datetime.datetime: (f"{DATE} {TIME}", datetime.datetime.fromisoformat),
}


class ParseError(WorkbenchError, ValueError):
    """A text that fits a type's schema, but that one of the type's own validators rejects."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


def as_constraint(thing: Any) -> Constraint:
    """A constraint as it is, or the constraint of a Python type.

    >>> as_constraint(list[int]).parse("[1, 2]"), as_constraint(bool).parse("True")
    ([1, 2], True)
    """
    if isinstance(thing, Constraint):
        return thing
    if isinstance(thing, str | bytes | dict | list | tuple | set):
        raise ConstraintError(
            f"a {type(thing).__name__} is not a constraint, and its notation is never guessed",
            hint="Wrap it in wb.regex, wb.choice, wb.json_schema, wb.cfg or wb.gbnf.",
        )
    bare = _bare(thing)
    if bare is not None:
        return bare
    schema, parse = describe(thing)
    return json_schema(schema).parsed_by(parse)


def _bare(kind: Any) -> Constraint | None:
    """The constraint of a scalar, a set of labels, or a union of these."""
    origin = typing.get_origin(kind)
    members = typing.get_args(kind) if origin in (typing.Union, types.UnionType) else (kind,)
    labels: dict[str, Any] = {}
    scalars = []
    for member in members:
        if typing.get_origin(member) is typing.Literal:
            values = typing.get_args(member)
        elif isinstance(member, enum.EnumMeta):
            values = tuple(member)
        elif member is types.NoneType:
            values = (None,)
        elif isinstance(member, type) and member in _BARE:
            scalars.append(member)
            continue
        else:
            return None
        for value in values:
            labels.setdefault(str(value.value if isinstance(value, enum.Enum) else value), value)
    if not scalars:
        return choice(list(labels)).parsed_by(labels.__getitem__)
    # Every text is a str, and every int a float, so those are tried last.
    readers = [_BARE[kind] for kind in sorted(scalars, key=lambda k: (k is str, k is float))]
    pattern = "|".join([*map(re.escape, labels), *(pattern for pattern, _ in readers)])
    return regex(pattern).parsed_by(functools.partial(_read_bare, labels, readers))


def _read_bare(
    labels: dict[str, Any], readers: list[tuple[str, Callable[[str], Any]]], text: str
) -> Any:
    if text in labels:
        return labels[text]
    return next(read for pattern, read in readers if re.fullmatch(pattern, text))(text)


def describe(kind: Any) -> tuple[dict[str, Any], Callable[[str], Any]]:
    """A type's JSON Schema, and the function that reads its values."""
    import pydantic
    from pydantic_core import SchemaError

    from workbench.constraints.pydantic_schema import ClosedObjects

    try:
        adapter = pydantic.TypeAdapter(kind)
        schema = adapter.json_schema(schema_generator=ClosedObjects)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, SchemaError) as error:
        raise ConstraintError(
            f"Pydantic cannot describe {kind!r}: {' '.join(str(error).split())[:200]}",
            hint="Use a type that Pydantic can describe, or pass a schema to wb.json_schema.",
        ) from error
    return schema, functools.partial(_read_json, adapter)


def _read_json(adapter: Any, text: str) -> Any:
    try:
        return adapter.validate_json(text)
    except ValueError as error:
        raise ParseError(
            f"The text fits the schema, but the type rejects it: {error}", text
        ) from error
