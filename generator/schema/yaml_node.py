"""Typed access to a YAML file that keeps every value's position.

Scalars stay text until a caller asks for a type, so YAML's implicit typing rules (`on`, `010`, `1e-5`) never apply.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import yaml

from generator.support.diagnostics import Location, SourceFile
from generator.support.errors import format_unknown_name

IDENTIFIER_PATTERN = r"[A-Za-z][A-Za-z0-9_]{0,63}"
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_FLOAT32_MAX = 3.4028235e38


@dataclass(frozen=True)
class Node:
    source: SourceFile
    node: yaml.Node

    @property
    def location(self) -> Location:
        return Location(self.source, self.node.start_mark.line + 1, self.node.start_mark.column + 1)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @cached_property
    def raw(self) -> str:
        """Its text, or "" if it is not a scalar. Unlike the `as_` methods, this never raises."""
        return str(self.node.value) if isinstance(self.node, yaml.ScalarNode) else ""

    @cached_property
    def pairs(self) -> list[tuple[Node, Node]]:
        """A mapping's entries as they are written. Empty for any other node."""
        return [(Node(self.source, k), Node(self.source, v)) for k, v in self.node.value] if self.is_mapping else []

    def get(self, *keys: str) -> Node | None:
        found = next((value for key, value in self.pairs if key.raw == keys[0]), None)
        return found.get(*keys[1:]) if found and keys[1:] else found

    def get_pairs(self, key: str) -> list[tuple[Node, Node]]:
        return value.pairs if (value := self.get(key)) else []

    def locate_line(self, index: int) -> Location:
        """Returns the start of line `index` of its text. Only a literal block (`|`) preserves line breaks."""
        if getattr(self.node, "style", None) != "|":
            return self.location
        line = min(self.location.line + 1 + index, len(self.source.lines))
        text = self.source.lines[line - 1]
        return Location(self.source, line, len(text) - len(text.lstrip()) + 1)

    def locate_word(self, word: str) -> Location:
        """Returns the first occurrence of `word` in its text, or the node's start."""
        start, pattern = self.location, re.compile(rf"(?<![\w.]){re.escape(word)}(?!\w)")
        for line, text in enumerate(self.source.lines[start.line - 1 : self.node.end_mark.line + 1], start.line):
            if match := pattern.search(text, start.column - 1 if line == start.line else 0):
                return Location(self.source, line, match.start() + 1)
        return start

    def fail(self, message: str) -> NoReturn:
        self.location.fail(message)

    def as_text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            self.fail("expected a single value; quote text that has ': ' in it or starts with a bracket")
        if not self.node.tag.startswith("tag:yaml.org"):
            self.fail(f"YAML reads '{self.node.tag}' as a tag; quote text that starts with '!'")
        if not self.raw.strip():
            self.fail("the value is missing")
        return self.raw

    def as_line(self) -> str:
        return " ".join(self.as_text().split())

    def as_match(self, pattern: str, description: str) -> str:
        if not re.fullmatch(pattern, self.as_text()):
            self.fail(f"{self.as_text()!r} is not allowed here; expected {description}")
        return self.as_text()

    def as_identifier(self) -> str:
        return self.as_match(IDENTIFIER_PATTERN, "a letter, then up to 63 letters, digits or underscores")

    def as_choice(self, kind: str, options: Collection[str]) -> str:
        if self.as_text() not in options:
            self.fail(format_unknown_name(kind, self.as_text(), options))
        return self.as_text()

    def as_integer(self) -> int:
        value = int(self.as_match(r"[-+]?[0-9]{1,18}", "an integer"))
        if not -(2**31) <= value < 2**31:
            self.fail(f"{value} does not fit in 32 bits")
        return value

    def as_number(self) -> float:
        value = float(self.as_match(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", "a number"))
        if abs(value) > _FLOAT32_MAX:
            self.fail(f"{self.as_text()} is too large for a float32")
        return value

    def as_boolean(self) -> bool:
        if self.as_text().lower() not in BOOLEANS:
            self.fail(f"expected true or false, not {self.as_text()!r}")
        return BOOLEANS[self.as_text().lower()]

    def as_list(self) -> list[Node]:
        """A scalar counts as a list of one item."""
        if self.is_mapping:
            self.fail("expected a list, such as [a, b]")
        return [Node(self.source, item) for item in self.node.value] if self.is_list else [self]

    def as_pairs(self) -> list[tuple[Node, Node]]:
        if not self.is_mapping:
            self.fail("expected 'key: value' pairs")
        return self.pairs

    def as_dict(self) -> dict[str, Node]:
        return {key.as_text(): value for key, value in self.as_pairs()}


@dataclass(frozen=True)
class MergedNode(Node):
    """A mapping that inherits the keys it lacks from `base`. So do its values under `merged_keys`."""

    base: Node
    merged_keys: tuple[str, ...] = ()
    excluded_keys: tuple[str, ...] = ()  # are not inherited

    @cached_property
    def pairs(self) -> list[tuple[Node, Node]]:
        inherited = {key.raw: (key, value) for key, value in self.base.pairs if key.raw not in self.excluded_keys}
        own = []
        for key, value in Node(self.source, self.node).pairs:
            is_merged = key.raw in self.merged_keys and key.raw in inherited
            own.append((key, MergedNode(value.source, value.node, inherited[key.raw][1]) if is_merged else value))
        order, own_names = {name: index for index, name in enumerate(inherited)}, {key.raw for key, _ in own}
        pairs = [pair for name, pair in inherited.items() if name not in own_names] + own
        return sorted(pairs, key=lambda pair: order.get(pair[0].raw, len(order)))


def list_entries(fields: Mapping[str, Node], key: str) -> list[tuple[Node, Node]]:
    """Returns the entries of the mapping under `key`, which may be absent."""
    return fields[key].as_pairs() if key in fields else []
