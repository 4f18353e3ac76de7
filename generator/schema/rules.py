"""Rules for YAML values. Each parses a node, continuing after errors, and converts to JSON Schema."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from generator.model.op import Code
from generator.schema.yaml_node import BOOLEANS, IDENTIFIER_PATTERN, Node
from generator.support.diagnostics import MAX_DIAGNOSTICS, DiagnosticCollector, Location
from generator.support.errors import find_closest_name, format_unknown_name

JsonSchema = dict[str, Any]
KeyPath = tuple[str, ...]  # the keys that lead to a value


@dataclass
class ValidationContext(DiagnosticCollector):
    """The state of the validation of one file."""

    declared: Mapping[str, Collection[str]] = field(default_factory=dict)  # the file's names, by group
    locations: dict[KeyPath, Location] = field(default_factory=dict)  # of each key's value
    cpp_lines: list[Code] = field(default_factory=list)

    def parse(self, rule: Rule, node: Node, path: KeyPath = ()) -> Any:
        """Returns None, and records a diagnostic, if `node` is invalid."""
        if len(self.diagnostics) <= MAX_DIAGNOSTICS:
            self.locations.setdefault(path, node.location)
            with self.collect_errors():
                return rule.parse(node, self, path)
        return None

    def list_valid_entries(self, node: Node) -> list[tuple[Node, Node]]:
        """Returns a mapping's entries, and reports those with an invalid or duplicate key instead."""
        key_lines: dict[str, int] = {}
        entries = []
        for key, value in node.as_pairs():
            if len(self.diagnostics) > MAX_DIAGNOSTICS:
                break
            if value.node.start_mark.index == value.node.end_mark.index and node.node.flow_style:  # type: ignore[attr-defined]
                message = "has no value; within { }, write 'key: value', and quote text that has a comma in it"
                self.add(key.location, f"{key.raw!r} {message}")
            elif key.raw in key_lines:
                self.add(key.location, f"'{key.raw}' is given twice; the first is on line {key_lines[key.raw]}")
            else:
                with self.collect_errors():
                    key_lines[key.as_text()] = key.location.line
                    entries.append((key, value))
        return entries


class Rule(ABC):
    @abstractmethod
    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any: ...

    def to_json_schema(self) -> JsonSchema:
        """By default, that of a scalar. An editor's YAML parser reads some text as numbers and booleans."""
        return {"type": ["string", "number", "boolean"]}


@dataclass(frozen=True)
class Scalar(Rule):
    read: Callable[[Node], object]
    schema: JsonSchema | None = None

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        return self.read(node)

    def to_json_schema(self) -> JsonSchema:
        return self.schema or super().to_json_schema()


TEXT = Scalar(Node.as_text)
NAME = Scalar(Node.as_identifier, {"type": "string", "pattern": f"^{IDENTIFIER_PATTERN}$"})
INTEGER = Scalar(Node.as_integer, {"type": "integer"})
NUMBER = Scalar(Node.as_number, {"type": "number"})
BOOLEAN = Scalar(Node.as_boolean, {"enum": [True, False, *BOOLEANS]})


def make_pattern(pattern: str, description: str) -> Scalar:
    return Scalar(lambda node: node.as_match(pattern, description), {"type": "string", "pattern": f"^({pattern})$"})


def make_choice(kind: str, options: Collection[str]) -> Scalar:
    return Scalar(lambda node: node.as_choice(kind, options), {"enum": list(options)})


@dataclass(frozen=True)
class DeclaredName(Rule):
    """A name that the file declares elsewhere."""

    kind: str
    groups: tuple[str, ...]

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        return node.as_choice(self.kind, {name for group in self.groups for name in context.declared[group]})

    def to_json_schema(self) -> JsonSchema:
        return {"type": "string"}


@dataclass(frozen=True)
class ListOf(Rule):
    item: Rule

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        return tuple(context.parse(self.item, item, (*path, item.raw)) for item in node.as_list())

    def to_json_schema(self) -> JsonSchema:
        return {"anyOf": [{"type": "array", "items": self.item.to_json_schema()}, self.item.to_json_schema()]}


@dataclass(frozen=True)
class MapOf(Rule):
    """A mapping whose keys the author chooses."""

    key: Rule
    value: Rule

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        entries = [(key, value, (*path, key.raw)) for key, value in context.list_valid_entries(node)]
        return {context.parse(self.key, k, child): context.parse(self.value, v, child) for k, v, child in entries}

    def to_json_schema(self) -> JsonSchema:
        return {"type": "object", "additionalProperties": self.value.to_json_schema()}


@dataclass(frozen=True)
class Key:
    rule: Rule
    description: str
    required: bool = False


@dataclass(frozen=True)
class Record(Rule):
    keys: Mapping[str, Key]

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        values = {}
        for key, value in context.list_valid_entries(node):
            if key.raw in self.keys:
                values[key.raw] = context.parse(self.keys[key.raw].rule, value, (*path, key.raw))
            else:
                context.add(key.location, format_unknown_name("key", key.raw, self.keys))
        self.require_keys([name for name, key in self.keys.items() if key.required], [node], context)
        return values

    def require_keys(self, names: Collection[str], nodes: list[Node], context: ValidationContext) -> None:
        """Reports each of `names` that none of `nodes` has, unless it is already reported as misspelt."""
        written = {key.raw for node in nodes for key, _ in node.pairs}
        unknown_keys = written - self.keys.keys()
        for name in names:
            if name not in written and all(find_closest_name(key, self.keys) != name for key in unknown_keys):
                summary = self.keys[name].description
                context.add(nodes[0].location, f"the key '{name}' is missing: {summary[0].lower()}{summary[1:]}")

    def to_json_schema(self) -> JsonSchema:
        properties = {name: {"description": k.description, **k.rule.to_json_schema()} for name, k in self.keys.items()}
        required = [name for name, key in self.keys.items() if key.required]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


@dataclass(frozen=True)
class TaggedUnion(Rule):
    """A mapping in which the value of the key `tag` selects the rule."""

    tag: str
    kind: str
    description: str
    variants: Mapping[str, Rule]

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        similar = (value for key, value in node.as_pairs() if find_closest_name(key.raw, [self.tag]))
        written = node.get(self.tag) or next(similar, None)
        if written is None:
            node.fail(f"the key '{self.tag}' is missing; choose from {', '.join(self.variants)}")
        with context.collect_errors():
            written.as_choice(self.kind, self.variants)
        closest_tag = find_closest_name(written.raw, self.variants)
        return self.variants[closest_tag].parse(node, context, path) if closest_tag else None

    def to_json_schema(self) -> JsonSchema:
        cases = [
            {"if": {"properties": {self.tag: {"const": name}}, "required": [self.tag]}, "then": rule.to_json_schema()}
            for name, rule in self.variants.items()
        ]
        tag = {"description": self.description, "enum": list(self.variants)}
        return {"type": "object", "properties": {self.tag: tag}, "allOf": cases}


@dataclass(frozen=True)
class Either(Rule):
    """A value that has a short form and a long one: a mapping, unless `long` is a list."""

    short: Rule
    long: Rule

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> Any:
        is_long = node.is_list if isinstance(self.long, ListOf) else node.is_mapping
        return (self.long if is_long else self.short).parse(node, context, path)

    def to_json_schema(self) -> JsonSchema:
        return {"anyOf": [self.short.to_json_schema(), self.long.to_json_schema()]}


def allow_per_type(rule: Rule) -> Rule:
    """Accepts one value, or one for floats and one for integers."""
    return Either(rule, Record({"float": Key(rule, "For floats", True), "int": Key(rule, "For integers", True)}))
