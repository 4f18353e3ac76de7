"""Finds the files of templates/, and a user's overrides of them. A file's name is its path without `.j2`."""

import tomllib
from pathlib import Path

from generator.support.errors import UserError, format_unknown_name
from generator.support.paths import TEMPLATES

_SOURCE_SUFFIXES = (".j2", ".cu", ".cuh", ".cpp", ".hpp", ".h", ".inc")

# An override of no built-in file is a new source in these directories, and a Jinja module at the top level.
_EXTENSIBLE_DIRECTORIES = ("kernel/", "plan/", "glue/", "host/", "core/passes/", "core/executor/")


def _list_sources(directory: Path) -> dict[str, Path]:
    sources: dict[str, Path] = {}
    for path in sorted(directory.rglob("*.*")):
        name = path.relative_to(directory).as_posix().removesuffix(".j2")
        is_source = path.suffix in _SOURCE_SUFFIXES or path.name == "CMakeLists.txt"
        if is_source and "/." not in f"/{name}" and sources.setdefault(name, path) != path:
            raise UserError(f"{path}: {sources[name]} overrides the same file; remove one of them")
    return sources


def get_new_name(name: str) -> str | None:
    """Returns the current name of a file that release 0.1.0 had under `name`, if that has changed."""
    new_names: dict[str, str] = tomllib.loads((TEMPLATES / "renamed.toml").read_text("utf-8"))
    return new_names.get(name.removesuffix(".j2"))


def find_templates(overrides: Path | None) -> dict[str, Path]:
    """Returns the effective file for each name. Raises UserError for an override that would have no effect."""
    builtin = _list_sources(TEMPLATES)
    if overrides is None:
        return builtin
    if not overrides.is_dir():
        raise UserError(f"{overrides}: there is no such directory")
    custom = _list_sources(overrides)
    for name in sorted(custom.keys() - builtin.keys()):
        if new_name := get_new_name(name):
            raise UserError(f"{custom[name]}: the built-in file is now {new_name}; move the override there")
        if "/" in name and not name.startswith(_EXTENSIBLE_DIRECTORIES):
            raise UserError(f"{custom[name]}: {format_unknown_name('template', name, builtin)}")
    return builtin | custom
