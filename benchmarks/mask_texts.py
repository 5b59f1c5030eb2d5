"""Regexes and Lark grammars of the kinds that people write, each with a realistic text."""

from __future__ import annotations

REGEXES = {
    "log lines": (
        r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ (INFO|WARN|ERROR)"
        r" \[[a-z_.]{1,24}\] [^\n]{1,120}\n){1,8}",
        "2026-03-14T09:26:53Z INFO [api.gateway] Request 8841 served in 37 ms from the edge cache\n"
        "2026-03-14T09:26:54Z WARN [db.pool] Only 2 of 32 connections are free; waiting up to 5 s\n"
        "2026-03-14T09:27:02Z ERROR [billing] Card declined for order #20419 (no funds)\n",
    ),
    "access log": (
        r'[0-9.]{7,15} - - \[[^\]]{20,30}\] "(GET|POST|PUT) /[^ "]{0,80} HTTP/1\.[01]"'
        r' [1-5][0-9]{2} [0-9]+ "[^"]{0,100}"',
        '203.0.113.9 - - [14/Mar/2026:09:26:53 +0000] "GET /shop/items?page=2&sort=price HTTP/1.1"'
        ' 200 5123 "Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0"',
    ),
    "email": (r"[a-z0-9._]+@[a-z0-9-]+(\.[a-z]{2,})+", "maria.fernandez_92@mail.example.org"),
    "identifiers": (
        r"[a-z0-9._]+(, [a-z0-9._]+)*",
        "torch.nn.functional, os.path, user_profile.settings_v2, http.client, numpy.linalg",
    ),
    "URL": (
        r"https?://[a-zA-Z0-9.-]+(:[0-9]{2,5})?(/[a-zA-Z0-9._~%-]*)*(\?[a-zA-Z0-9=&_%-]+)?",
        "https://docs.example.com:8443/guides/getting-started/index.html?lang=en&version=12",
    ),
    "IPv4 and port": (
        r"((25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})\.){3}(25[0-5]|2[0-4][0-9]|1?[0-9]{1,2}):[0-9]{1,5}",
        "192.168.14.201:8080",
    ),
    "UUID": (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "3f2b8c1e-9d4a-4b7e-a6c5-0e1f2d3c4b5a"),
    "phone": (r"\+[0-9]{1,3} \([0-9]{3}\) [0-9]{3}-[0-9]{4}", "+1 (415) 555-0132"),
    "reasoning, then a number": (
        r"Reasoning: [^\n]{20,400}\nAnswer: -?[0-9]+(\.[0-9]+)?",
        "Reasoning: The shop sold 48 clips in April and half as many in May, which is 24. Adding"
        " the two months gives 48 + 24 = 72, so that is the total for the season.\nAnswer: 72",
    ),
    "sentences": (
        r"([A-Z][a-z']*( [A-Za-z']+,?){2,25}[.!?] ?){1,4}",
        "The committee met on Tuesday, and nobody agreed on anything. It's hard to say why. Perhaps"
        " the coffee had run out before the vote!",
    ),
    "Unicode words": (
        r"\w+( \w+){0,30}",
        "Größere Städte wie München und Zürich locken 旅行者 из разных стран every single year",
    ),
    "CSV rows": (
        r'name,age,city\n(("[^"\n]*"|[A-Za-z ]+),[0-9]{1,3},[A-Za-z ]+\n){1,20}',
        'name,age,city\nAda Byron,36,London\n"Smith, John",52,New York\nWei Chen,29,Singapore\n',
    ),
    "tagged answer": (
        r"<think>[^<]*</think>\s*<answer>(yes|no|unsure)</answer>",
        "<think>The passage says the bridge opened in 1932.\nThe question asks whether it is older"
        " than 1950, and it is.</think>\n<answer>yes</answer>",
    ),
    "commit subject": (
        r"(feat|fix|docs|test|chore)(\([a-z-]{2,20}\))?!?: .{10,72}",
        "fix(parser): keep the column of a token that follows a tab",
    ),
}

_SQL = r"""
start: "SELECT" columns "FROM" table join* where? group? order? limit? ";"
columns: "*" | column ("," column)*
column: value ("AS" NAME)?
table: NAME ("AS" NAME)?
join: ("LEFT" | "INNER")? "JOIN" table "ON" condition
where: "WHERE" condition
group: "GROUP" "BY" field ("," field)*
order: "ORDER" "BY" field ("ASC" | "DESC")?
limit: "LIMIT" INT
condition: test (("AND" | "OR") test)*
test: value COMPARE value | value "LIKE" TEXT | "(" condition ")"
value: field | INT | TEXT | ("COUNT" | "SUM" | "AVG" | "MAX") "(" (field | "*") ")"
field: NAME ("." NAME)?
COMPARE: "<=" | ">=" | "!=" | "=" | "<" | ">"
NAME: /[a-z_][a-z0-9_]*/
TEXT: /'[^']*'/
%import common.INT
%import common.WS
%ignore WS
"""
_ARITHMETIC = r"""
start: sum
sum: sum "+" product | sum "-" product | product
product: product "*" power | product "/" power | power
power: atom "^" power | atom
atom: NUMBER | NAME | NAME "(" sum ("," sum)* ")" | "-" atom | "(" sum ")"
NAME: /[a-z_][a-z0-9_]*/
%import common.NUMBER
%ignore " "
"""
_JSON = r"""
start: value
value: object | array | ESCAPED_STRING | SIGNED_NUMBER | "true" | "false" | "null"
object: "{" (pair ("," pair)*)? "}"
pair: ESCAPED_STRING ":" value
array: "[" (value ("," value)*)? "]"
%import common.ESCAPED_STRING
%import common.SIGNED_NUMBER
%import common.WS
%ignore WS
"""
_QUERY = r"""
start: any
any: all ("OR" all)*
all: term ("AND" term)*
term: "NOT" term | "(" any ")" | FIELD ":" (WORD | PHRASE | range)
range: "[" INT "TO" INT "]"
FIELD: "title" | "author" | "year" | "topic"
WORD: /[a-z]+/
PHRASE: /"[^"\n]{1,60}"/
%import common.INT
%import common.WS
%ignore WS
"""
_PROGRAM = r"""
start: statement+
statement: "let" NAME "=" expression ";" | "return" expression ";" | expression ";"
    | "if" "(" expression ")" block ("else" block)? | "while" "(" expression ")" block
    | "fn" NAME "(" (NAME ("," NAME)*)? ")" block | NAME "=" expression ";"
block: "{" statement* "}"
expression: expression OPERATOR operand | operand
operand: INT | STRING | NAME | NAME "(" (expression ("," expression)*)? ")" | "(" expression ")"
OPERATOR: "==" | "+" | "-" | "*" | "%" | "<" | ">"
NAME: /[a-zA-Z_][a-zA-Z0-9_]*/
STRING: /"[^"\n]*"/
COMMENT: /#[^\n]*/
%import common.INT
%import common.WS
%ignore WS
%ignore COMMENT
"""
_MARKUP = r"""
start: section
section: "<section" attribute* ">" (section | paragraph | list)* "</section>"
paragraph: "<p>" (TEXT | "<b>" TEXT "</b>")+ "</p>"
list: "<ul>" ("<li>" TEXT "</li>")+ "</ul>"
attribute: " " /[a-z]+/ "=" /"[^"<]*"/
TEXT: /[^<>]+/
"""
_LISP = r"""
start: form+
form: SYMBOL | INT | "'" form | "(" form* ")"
SYMBOL: /[a-z+*<=?!-][a-z0-9+*<=?!-]*/
%import common.INT
%ignore /[ \n]+/
"""

GRAMMARS = {
    "SQL": (
        _SQL,
        "SELECT c.name, COUNT(*) AS orders, SUM(o.total) AS spent FROM customers AS c LEFT JOIN"
        " orders AS o ON o.customer_id = c.id WHERE (c.country = 'New Zealand' OR c.vip = 1) AND"
        " o.note LIKE '%gift%' GROUP BY c.name ORDER BY spent DESC LIMIT 20;",
    ),
    "left-recursive arithmetic": (
        _ARITHMETIC,
        "principal * (1 + rate / 12) ^ (12 * years) - max(fee, 0.015 * balance) / sqrt(2 * pi *"
        " sigma ^ 2) + -offset_3",
    ),
    "JSON": (
        _JSON,
        '{"title": "A field guide to mosses", "year": 2019, "price": 24.5, "authors": [{"name":'
        ' "R. Okafor", "lead": true}], "blurb": "Small plants, \\"big\\" stories.", "isbn": null}',
    ),
    "boolean query": (
        _QUERY,
        '(title:"constrained decoding" OR topic:grammars) AND year:[2019 TO 2026] AND NOT'
        " (author:anonymous OR topic:survey)",
    ),
    "small program": (
        _PROGRAM,
        "fn collatz(n) {\n  # Count the steps to reach one\n  let steps = 0;\n  while (n > 1) {\n"
        "    if (n % 2 == 0) { n = half(n); } else { n = 3 * n + 1; }\n    steps = steps + 1;\n"
        '  }\n  return steps;\n}\nprint("steps taken:", collatz(27));',
    ),
    "markup": (
        _MARKUP,
        '<section id="care"><p>Water the fern <b>twice a week</b>, and keep it out of the sun.</p>'
        "<section><ul><li>Mist the leaves</li><li>Repot in spring</li></ul></section></section>",
    ),
    "S-expressions": (
        _LISP,
        "(define (fold step start items)\n  (if (null? items) start\n      (fold step (step start"
        " (car items)) (cdr items))))\n(fold + 0 '(1 2 3 40))",
    ),
}
