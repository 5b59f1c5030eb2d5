"""JSON Schema: read into terms, normalised by an algebra, then spelled as a grammar."""

from workbench.constraints.schema.constraint import JsonSchema, json_schema

__all__ = ["JsonSchema", "json_schema"]
