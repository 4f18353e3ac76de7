"""Source locations, and the diagnostics that refer to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from unicodedata import east_asian_width

from generator.support.errors import UserError

_MAX_EXCERPT_WIDTH = 120
MAX_DIAGNOSTICS = 200


@dataclass(frozen=True)
class SourceFile:
    path: Path
    lines: tuple[str, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Location:
    source: SourceFile
    line: int = 1
    column: int = 1

    @property
    def path(self) -> Path:
        return self.source.path

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def fail(self, message: str) -> NoReturn:
        raise DefinitionError(Diagnostic(self, message))


@dataclass(frozen=True)
class Diagnostic:
    location: Location
    message: str

    def __str__(self) -> str:
        location = self.location
        head = _replace_unprintable(f"{location}: {self.message}")
        if not 0 < location.line <= len(location.source.lines):
            return head
        start = max(0, location.column - _MAX_EXCERPT_WIDTH + 20)
        text = _replace_unprintable(location.source.lines[location.line - 1][start : start + _MAX_EXCERPT_WIDTH])
        indent = sum(1 + (east_asian_width(character) in "WF") for character in text[: location.column - 1 - start])
        return f"{head}\n{location.line:5} | {text}\n{'':5} | {' ' * indent}^"


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


class DefinitionError(UserError):
    """One or more diagnostics, each with its file, line and message."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        count, shown = len(self.diagnostics), map(str, self.diagnostics[:MAX_DIAGNOSTICS])
        truncation = f", of which these are the first {MAX_DIAGNOSTICS}" if count > MAX_DIAGNOSTICS else ""
        return "\n".join([f"{count} errors{truncation}", *shown] if count > 1 else shown)


@dataclass
class DiagnosticCollector:
    """Collects diagnostics, so that one run reports them all."""

    diagnostics: list[Diagnostic] = field(default_factory=list)

    def add(self, location: Location, message: str) -> None:
        self.diagnostics.append(Diagnostic(location, message))

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            self.diagnostics += error.diagnostics

    def raise_if_any(self) -> None:
        keys = {d: (str(d.location.path), d.location.line, d.location.column) for d in self.diagnostics}
        if keys:
            raise DefinitionError(*sorted(keys, key=keys.__getitem__))
