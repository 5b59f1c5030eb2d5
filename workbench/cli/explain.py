"""``workbench explain``: why texts do or do not match a constraint."""

from __future__ import annotations

import argparse
import dataclasses
import json
from collections.abc import Iterator

from workbench.cli.constraint_arguments import add_constraint, read_constraint, read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="texts to check (default: standard input)")
    add("--text", action="append", default=[], help="a text to check, exactly as given")
    add("--lines", action="store_true", help="each line of a file is a text of its own")
    add("--json", action="store_true", help="print a JSON object a line")
    add_constraint(parser, required=True)
    parser.epilog = "Exit status: 0 if every text is valid, 1 if one is not, 2 on an error."


def run(args: argparse.Namespace) -> int:
    constraint = read_constraint(args)
    assert constraint is not None
    texts, status = list(_texts(args)), 0
    for name, text in texts:
        found = constraint.explain(text)
        status |= not found.ok
        if args.json:
            head = {"name": name, "ok": found.ok, "generable": found.generable}
            print(json.dumps(head | dataclasses.asdict(found)))
        else:
            print(f"{name}: {found}" if len(texts) > 1 else found)
    return status


def _texts(args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    yield from ((f"text {number}", text) for number, text in enumerate(args.text, 1))
    for path in args.files or ["-"] * (not args.text):
        name, text = "stdin" if path == "-" else path, read_text(path)
        if not args.lines:
            yield name, text
        elif text:
            yield from ((f"{name}:{n}", line) for n, line in enumerate(text.split("\n"), 1))
