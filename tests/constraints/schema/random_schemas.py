"""Random schemas and values over a world so small that they often meet."""

KEYS = ["a", "b", "ab", "é"]
STRINGS = ["", "a", "b", "ab", "ba", "abc", "é", '"', "😀"]
NUMBERS = [0, 1, 2, 3, -1, 6, 10, 0.5, 1.5, -2.25]
PATTERNS = ["a", "^a", "b$", "^[ab]$", "^(ab)*$", "^.{2}$", "^$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def value(rng, depth=2):
    kind = rng.randrange(6 if depth else 3)
    if kind == 0:
        return rng.choice([None, True, False])
    if kind < 3:
        return rng.choice(STRINGS if kind == 1 else NUMBERS)
    if kind == 3:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}


def schema(rng, depth=3, inside=False):
    """`inside` says that a property or an item lies between here and the root, so $ref is safe."""
    if rng.random() < 0.07:
        return rng.random() < 0.7

    def child():
        return schema(rng, depth - 1, True)

    def branch():
        return schema(rng, depth - 1, inside)

    def count():
        return rng.randrange(4)

    def some(items):
        return rng.sample(items, rng.randint(1, 2))

    leaves = {
        "type": lambda: rng.choice([rng.choice(TYPES), some(TYPES)]),
        "enum": lambda: [value(rng, 1) for _ in range(rng.randint(1, 4))],
        "const": lambda: value(rng, 1),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": lambda: some(KEYS),
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {rng.choice(KEYS): some(KEYS)},
    }
    for bound in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        leaves[bound] = lambda: rng.choice(NUMBERS)
    for what in ("Length", "Items", "Properties", "Contains"):
        leaves[f"min{what}"] = leaves[f"max{what}"] = count
    nested = {
        "properties": lambda: {key: child() for key in some(KEYS)},
        "patternProperties": lambda: {pattern: child() for pattern in some(PATTERNS)},
        "prefixItems": lambda: [child() for _ in range(rng.randint(1, 2))],
        "dependentSchemas": lambda: {rng.choice(KEYS): branch()},
        **dict.fromkeys(["items", "contains", "additionalProperties"], child),
        "propertyNames": lambda: schema(rng, min(depth - 1, 0)),
        **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], child),
        **dict.fromkeys(["not", "if", "then", "else"], branch),
    }
    for keyword in ("allOf", "anyOf", "oneOf"):
        nested[keyword] = lambda: [branch() for _ in range(rng.randint(2, 3))]
    if inside:
        leaves["$ref"] = lambda: "#"
    made = {}
    for _ in range(rng.randint(1, 4 if depth else 2)):
        table = nested if depth and rng.random() < 0.6 else leaves
        keyword = "type" if rng.random() < 0.15 else rng.choice(list(table))
        made[keyword] = (nested | leaves)[keyword]()
    if "then" in made or "else" in made:
        made.setdefault("if", branch())
    return made
