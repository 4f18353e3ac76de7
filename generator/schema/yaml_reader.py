"""Reads a YAML file, with limits on size and depth that bound the time and memory needed."""

import re
from pathlib import Path
from typing import Any

import yaml

from generator.schema.yaml_node import Node
from generator.support.diagnostics import Location, SourceFile

MAX_FILE_BYTES = 64 << 10
MAX_DEPTH = 16
# After expanding every alias.
MAX_VALUES = 20_000
MAX_CHARACTERS = 4 * MAX_FILE_BYTES

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_ADVICE = {
    "mapping values are not allowed": "quote a value that has ': ' in it",
    "cannot start any token": "indent with spaces, and quote a value that starts with punctuation",
    "maximum nesting depth": f"this is nested deeper than the limit of {MAX_DEPTH}",
    "tab character": "indent with spaces",
    "did not find expected ','": "close the bracket, or quote a value that has brackets or ': ' in it",
    "did not find expected key": "check the indentation, and quote a value that starts with a bracket or a quote",
    "could not find expected ':'": "write 'key: value', with an ASCII colon and a space after it",
}


def list_yaml_files(directory: Path) -> list[Path]:
    # Editors and archivers leave hidden files with the same extension.
    return sorted(path for path in directory.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))


def read_yaml(path: Path) -> Node:
    text = _read_text(path)
    source = SourceFile(path, tuple(_LINE_BREAK.split(text)))
    try:
        _check_limits(text, source)
        node = yaml.compose(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        message = ", ".join(part for part in (error.context, error.problem) if part)
        advice = next((f"; {hint}" for pattern, hint in _ADVICE.items() if pattern in message), "")
        _locate_mark(source, error.problem_mark or error.context_mark).fail(f"not valid YAML: {message}{advice}")
    except UnicodeError as error:  # from an escape in a tag
        Location(source).fail(f"not valid YAML: {error}")
    if node is None:
        Location(source).fail("the file is empty")
    return Node(source, node)


def _read_text(path: Path) -> str:
    start = Location(SourceFile(path))
    try:
        if not path.is_file():
            start.fail("this is not a file")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        start.fail(str(error.strerror))
    if len(data) > MAX_FILE_BYTES:
        start.fail(f"the file is larger than the limit of {MAX_FILE_BYTES >> 10} KiB")
    try:
        return str(yaml.reader.Reader(data).buffer).removeprefix("\ufeff").removesuffix("\0")
    except yaml.reader.ReaderError as error:
        line = Location(start.source, data[: error.position].count(b"\n") + 1)
        line.fail(f"not UTF-8 text: {error.reason}; save the file as UTF-8")


def _check_limits(text: str, source: SourceFile) -> None:
    """Checks the parser's events, so that an oversized tree is never built."""
    values = characters = 0
    anchors: dict[str, tuple[int, int]] = {}  # the values and characters of each
    stack: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, yaml.CBaseLoader):
        message = None
        if isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                anchors[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first_value, first_character = stack.pop()
            if anchor:
                anchors[anchor] = values - first_value, characters - first_character
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                message = f"no anchor '&{event.anchor}' ends before this alias; quote text that starts with '*'"
            more_values, more_characters = anchors.get(event.anchor or "", (0, 0))
            values, characters = values + more_values, characters + more_characters
        if len(stack) > MAX_DEPTH:
            message = f"this is nested deeper than the limit of {MAX_DEPTH}"
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            message = f"the expanded file exceeds the limit of {MAX_VALUES:,} values or {MAX_CHARACTERS >> 10} KiB"
        if message:
            _locate_mark(source, event.start_mark).fail(message)


def _locate_mark(source: SourceFile, mark: Any) -> Location:
    return Location(source, mark.line + 1, mark.column + 1) if mark else Location(source)
