"""The rules of a Lark grammar as nodes."""

from __future__ import annotations

from workbench.constraints.cfg.ignored import Ignored
from workbench.constraints.cfg.modules import Definition, Module, Modules
from workbench.constraints.cfg.patterns import Patterns, literal_pattern, lookup, origin
from workbench.constraints.cfg.syntax import (
    Expression,
    Literal,
    Name,
    Repeated,
    Statement,
    is_terminal,
)
from workbench.constraints.cfg.terminals import Terminal
from workbench.errors import ConstraintError
from workbench.grammar import limits
from workbench.grammar.nodes import NOTHING, Node, Rule, Seq, Span, Words, choice, repeat, seq
from workbench.grammar.trim import trim

Argument = Definition | Node  # a template can be passed to a template

# The terminals of lark's own library are the same for every grammar.
_library: dict[Statement, Terminal] = {}


class Rules:
    def __init__(self, modules: Modules, start: str, longest_whitespace: int) -> None:
        self._modules, self._main = modules, modules.main
        self._patterns = Patterns()
        self._named: dict[tuple[Argument, ...], Node] = {}
        self._literals: dict[tuple[str, str], Terminal] = {}
        self._arguments: dict[tuple[str, str], Node] = {}
        self._queue: list[tuple[Rule, Definition, dict[str, Argument]]] = []
        self._uses = 0
        self.ignored = self._read_ignored(longest_whitespace)

        definition = self._main.definitions.get(start)
        if definition is None or is_terminal(start) or definition.statement.parameters:
            hint = "Name the first rule start, or pass its name as start=."
            raise ConstraintError(f"there is no rule named {start}", "1:1", hint)
        root = self._instance(definition, ())
        for rule, used, arguments in self._queue:
            bodies = [self._node(body, module, arguments) for body, module in used.bodies]
            rule.body = choice(*bodies)
        self._check_unused()
        self.root = seq(root, self.ignored.at_end()) if self.ignored else root
        if trim(self.root) is NOTHING:
            cause, hint = "no text matches this grammar", "Give each recursive rule a way to end."
            raise definition.module.error(cause, definition.statement.span, hint)

    def _read_ignored(self, longest: int) -> Ignored | None:
        main = self._main
        statements = [each for each in main.file.statements if each.action == "%ignore"]
        terminals = []
        for statement in statements:
            match statement.body.options:
                case [[Name() as name]] if is_terminal(name.name):
                    definition = lookup(main.definitions, name, main)
                case _:
                    definition = Definition("", statement, main, [(statement.body, main)])
            terminals.append(self._terminal(definition))
        return Ignored(terminals, longest, statements[0].span) if statements else None

    def _check_unused(self) -> None:
        """Lark refuses a grammar for a mistake in a part that nothing uses."""
        for definition in self._main.definitions.values():
            statement = definition.statement
            if definition.module is not self._main or (definition,) in self._named:
                continue
            if statement.action == "%declare":
                continue
            if is_terminal(statement.name):
                self._patterns.of(definition)
                continue
            for name in statement.parameters:
                if name in self._main.definitions:
                    cause = f"the parameter {name} is also a rule"
                    raise self._main.error(cause, statement.span, "Rename one of them.")
            items: list[Expression] = [body for body, _ in definition.bodies]
            for item in items:
                if isinstance(item, Literal):
                    literal_pattern(item, self._main)
                elif isinstance(item, Name):
                    if item.name not in statement.parameters:
                        self._definition(item, self._main)
                    items += item.arguments
                elif isinstance(item, Repeated):
                    items.append(item.body)
                else:
                    items += [part for option in item.options for part in option]

    def _terminal(self, definition: Definition) -> Terminal:
        statement, module = definition.statement, definition.module
        shared = module.in_library and not self._modules.extended
        if shared and statement in _library:
            return _library[statement]
        terminal = Terminal.of(self._patterns.of(definition), origin(module, statement.span))
        if shared:
            _library[statement] = terminal
        return terminal

    def _token(self, terminal: Terminal, node: Node) -> Node:
        return self.ignored.before(terminal, node) if self.ignored else node

    def _instance(self, definition: Definition, arguments: tuple[Argument, ...]) -> Node:
        key = (definition, *arguments)
        if key in self._named:
            return self._named[key]
        statement, module = definition.statement, definition.module
        rule = Rule(definition.name, NOTHING, module.source(statement.span))
        if is_terminal(statement.name) or statement.action == "%declare":
            terminal = self._terminal(definition)
            rule.body = terminal.node
            self._named[key] = self._token(terminal, rule)
        else:
            self._uses += bool(arguments)
            if self._uses > limits.TEMPLATES.most:
                raise limits.TEMPLATES.error(module.file.where(statement.span.start))
            self._named[key] = rule
            bound = dict(zip(statement.parameters, arguments, strict=True))
            self._queue.append((rule, definition, bound))
        return self._named[key]

    def _node(self, item: Expression, module: Module, bound: dict[str, Argument]) -> Node:
        if isinstance(item, Name):
            return self._call(item, module, bound)
        source = module.source(item.span)
        if isinstance(item, Literal):
            return self._literal(item, module, source)
        if isinstance(item, Repeated):
            return repeat(self._node(item.body, module, bound), item.least, item.most, source)
        options = []
        for option in item.options:
            options.append(seq(*[self._node(part, module, bound) for part in option]))
        return options[0] if len(options) == 1 else choice(*options, source=source)

    def _literal(self, item: Literal, module: Module, source: Span) -> Node:
        key = (item.text, item.last)
        if key not in self._literals:
            self._literals[key] = Terminal.of(
                literal_pattern(item, module), origin(module, item.span)
            )
        terminal = self._literals[key]
        body = terminal.node
        placed = Words(body.words, source) if isinstance(body, Words) else Seq([body], source)
        return self._token(terminal, placed)

    def _definition(self, name: Name, module: Module) -> Definition:
        definition = lookup(self._main.definitions, name, module)
        return _with_arity(definition, name, module) if name.arguments else definition

    def _call(self, name: Name, module: Module, bound: dict[str, Argument]) -> Node:
        callee = bound.get(name.name) or lookup(self._main.definitions, name, module)
        if isinstance(callee, Node):
            if name.arguments:
                raise module.error(f"{name.name} is no template", name.span, "Remove the braces.")
            return callee
        arguments = tuple([self._argument(item, module, bound) for item in name.arguments])
        return self._instance(_with_arity(callee, name, module), arguments)

    def _argument(self, item: Expression, module: Module, bound: dict[str, Argument]) -> Argument:
        """Equal arguments must be one object, or a recursive template would never end."""
        if isinstance(item, Name) and not item.arguments:
            return bound.get(item.name) or self._definition(item, module)
        node = self._node(item, module, bound)
        if isinstance(item, Literal):
            return self._arguments.setdefault((item.text, item.last), node)
        return node


def _with_arity(definition: Definition, name: Name, module: Module) -> Definition:
    if len(name.arguments) != (wanted := len(definition.statement.parameters)):
        cause = f"{name.name} takes {wanted} arguments, not {len(name.arguments)}"
        raise module.error(cause, name.span, "Pass one for each parameter, in braces.")
    return definition
