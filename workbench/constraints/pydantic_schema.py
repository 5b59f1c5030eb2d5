"""How Pydantic describes a type for generation."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

_KEY_PATTERNS = {"int": r"^(0|-?[1-9][0-9]*)$", "float": r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"}
_KEY_PATTERNS["bool"] = "^(true|false)$"


class ClosedObjects(GenerateJsonSchema):
    """Pydantic's schema, made to say more of what its validation will ask for."""

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        described = super().generate_inner(schema)
        body = self.resolve_ref_schema(described) if self._is_defined(described) else described
        if (
            schema["type"] in ("model", "dataclass", "typed-dict", "arguments")
            and "properties" in body
        ):
            body.setdefault("additionalProperties", False)
        return described

    def _is_defined(self, described: JsonSchemaValue) -> bool:
        return self.json_to_defs_refs.get(described.get("$ref", "")) in self.definitions

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        # A tag with a default is optional in its own model, but the union cannot do without it.
        described = super().tagged_union_schema(schema)
        if "discriminator" in described:
            described["required"] = [described["discriminator"]["propertyName"]]
        return described

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().dict_schema(schema)
        pattern = _KEY_PATTERNS.get(schema.get("keys_schema", {}).get("type"))
        if pattern:
            described["propertyNames"] = {"pattern": pattern}
        if "patternProperties" in described:
            described.setdefault("additionalProperties", False)
        return described
