"""The arguments that name a constraint, and reading texts from files and pipes."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import workbench as wb
from workbench.errors import ConstraintError, WorkbenchError

if TYPE_CHECKING:
    from workbench.constraints.base import Constraint

_FILES = {"schema": "json_schema", "lark": "cfg", "gbnf": "gbnf"}


class InputError(WorkbenchError, ValueError):
    """A file or pipe that cannot be used."""


def add_constraint(parser: argparse.ArgumentParser, required: bool) -> None:
    group = parser.add_argument_group("constraint")
    one = group.add_mutually_exclusive_group(required=required).add_argument
    one("--schema", metavar="FILE", help="a JSON Schema")
    one("--regex", metavar="PATTERN", help="a Python regex")
    one("--choice", metavar="TEXT", action="append", help="one of the options; give it for each")
    one("--lark", metavar="FILE", help="a grammar in Lark's notation")
    one("--gbnf", metavar="FILE", help="a grammar in llama.cpp's notation")
    group.add_argument("--key-order", choices=("declared", "any"), help="for a schema")
    group.add_argument("--whitespace", help="for a schema: flexible, compact, spaced or a regex")


def read_constraint(args: argparse.Namespace) -> Constraint | None:
    options = {k: v for k in ("key_order", "whitespace") if (v := getattr(args, k)) is not None}
    if options and args.schema is None:
        raise InputError("--key-order and --whitespace apply only to a --schema.")
    for flag, constructor in _FILES.items():
        if (path := getattr(args, flag)) is not None:
            options |= {"import_paths": [Path(path).parent]} if flag == "lark" else {}
            try:
                constraint: Constraint = getattr(wb, constructor)(read_text(path), **options)
            except ConstraintError as error:
                raise InputError(f"{path}: {error}") from error
            return constraint
    if args.regex is not None:
        return wb.regex(args.regex)
    return args.choice and wb.choice(args.choice)


def read_text(path: str) -> str:
    """A file, or standard input for ``-``, without a BOM, CRLF or its last line break."""
    if path == "-" and sys.stdin.isatty():
        raise InputError("There is no input. Name a file, give the text, or pipe it in.")
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        name = "The input" if path == "-" else path
        raise InputError(f"{name} is not UTF-8 at byte {error.start}. Save it as UTF-8.") from None
