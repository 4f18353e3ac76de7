"""Finds the top-level definitions in C++ sources, and the kernels that can reach each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from generator.codegen.renderer import SourceTree
from generator.model.kernel import TranslationUnit
from generator.toolchain.build_cache import find_included_files

# A top-level class or function starts and ends in the first column.
_DEFINITION = re.compile(
    r"^(?:(?:struct|class) (\w+)\b[^;{]*\{|\w+(?:\(\d+\))?[^(\n]*?\b(\w+)\((?:[^{;]|\{\})*\{)$(?s:.*?)^\}", re.MULTILINE
)
# The branches that only a device compiler takes, directives, comments and the contents of string literals.
_IGNORED = re.compile(r'^#if(?s:.*?)^#e(?:lse|ndif)|^#.*|//.*|"(?:\\.|[^"\\\n])*"', re.MULTILINE)


@dataclass(frozen=True)
class CppDefinition:
    path: str
    file_text: str
    name: str
    start: int  # the offset in file_text
    code: str  # with spaces in place of whatever _IGNORED matches
    identifiers: frozenset[str]


def find_definitions(path: str, text: str) -> Iterator[CppDefinition]:
    code = _IGNORED.sub(lambda match: re.sub(r'[^"\n]', " ", match[0]), text)
    for match in _DEFINITION.finditer(code):
        identifiers = frozenset(re.findall(r"\w+", match[0]))
        yield CppDefinition(path, text, match[1] or match[2], match.start(), match[0], identifiers)


def find_reaching_kernels(tree: SourceTree, unit: TranslationUnit) -> dict[CppDefinition, list[str]]:
    """Returns the names of the kernels that may run each definition. Matching by identifier overapproximates."""
    by_name: dict[str, list[CppDefinition]] = {}
    for path in find_included_files(tree, unit.source):
        for definition in find_definitions(path, tree[path]):
            by_name.setdefault(definition.name, []).append(definition)
    reaching_kernels: dict[CppDefinition, list[str]] = {}
    for kernel in unit.kernels:
        names = [name for name in dict.fromkeys(re.findall(r"\w+", kernel.call)) if name in by_name]
        for name in names:
            for definition in by_name[name]:
                reaching_kernels.setdefault(definition, []).append(kernel.name)
                names += sorted(definition.identifiers & by_name.keys() - set(names))
    return reaching_kernels
