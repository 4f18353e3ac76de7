"""Combines host sources into few translation units.

Most of a source's compile time goes to parsing headers and to instantiating the standard library's templates, which a
batch does once. A precompiled header would save only the parsing.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from generator.codegen.renderer import SourceTree
from generator.toolchain.build_cache import find_included_files

# Both patterns rely on clang-format's layout.
_INTERNAL_CODE = re.compile(r"^namespace \{$.*?^\}  // namespace$|^static [^\n]*", re.MULTILINE | re.DOTALL)
_DECLARED_NAME = re.compile(
    r"^(?:(?:struct|class|enum class|enum|using) (\w+)|\w(?:[^\n(={]|\([^\n()]*\)>)*?[ *&](\w+)(?:[(\[{;]| =))",
    re.MULTILINE,
)


@dataclass
class _Batch:
    sources: list[str]
    names: set[str]  # declared at namespace scope, in the sources or in their headers
    internal_names: set[str]  # the subset with internal linkage

    def conflicts_with(self, other: "_Batch") -> bool:
        return bool(self.internal_names & other.names or self.names & other.internal_names)

    def merge(self, other: "_Batch") -> None:
        self.sources += other.sources
        self.names |= other.names
        self.internal_names |= other.internal_names


def _find_declared_names(texts: Iterable[str]) -> set[str]:
    return {type_name or name for text in texts for type_name, name in _DECLARED_NAME.findall(text)}


def _split_at_conflicts(tree: SourceTree, sources: Iterable[str], include_directories: Sequence[str]) -> list[_Batch]:
    batches: list[_Batch] = []
    for source in sources:
        names = _find_declared_names(tree[path] for path in find_included_files(tree, source, include_directories))
        single = _Batch([source], names, _find_declared_names(_INTERNAL_CODE.findall(tree[source])))
        if batch := next((each for each in batches if not each.conflicts_with(single)), None):
            batch.merge(single)
        else:
            batches.append(single)
    return batches


def add_unity_sources(
    tree: SourceTree, sources: Iterable[str], groups: Mapping[str, str], include_directories: Sequence[str] = ()
) -> list[str]:
    """Adds unity-build files to `tree`, and returns the files to compile instead of `sources`.

    `groups` maps a name to a pattern of paths. A source joins the first group that matches, or is compiled alone.
    Two sources get different batches if a name with internal linkage in one is also declared in the other.
    """
    remaining, units = list(sources), []
    for name, pattern in groups.items():
        members = [source for source in remaining if re.fullmatch(pattern, source)]
        remaining = [source for source in remaining if source not in members]
        for index, batch in enumerate(_split_at_conflicts(tree, members, include_directories)):
            units.append(f"{name}{index}.cpp")
            tree[units[-1]] = "".join(f'#include "{source}"\n' for source in batch.sources)
    return units + remaining
