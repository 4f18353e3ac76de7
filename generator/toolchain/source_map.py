"""Maps a compiler error in generated code to the line of the op definition that produced the code."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from generator.codegen.renderer import SourceTree
from generator.model.op import Code, OpDef, add_dependencies
from generator.support.diagnostics import Diagnostic
from generator.support.errors import CompileError

# A source location in the format of gcc and clang, or of nvcc.
_LOCATION = re.compile(r"^\s*(\S+?)(?::(\d+):\d+|\((\d+)\)):(.*)", re.MULTILINE)
_ERROR = re.compile(r"\berror\b[^:\n]*: (.*)")

# These files repeat the formulas of map ops.
_FORMULA_TABLES = "Activations.cuh|Operations.cuh"


@contextmanager
def map_compile_errors(ops: Sequence[OpDef], tree: SourceTree) -> Iterator[None]:
    """Prefixes a CompileError with the location in the definition, if the error is in a definition's code."""
    try:
        yield
    except CompileError as error:
        output = str(error)
        cause = _ERROR.search(output)
        # The error's own location comes first, and then its include and instantiation stack.
        for match in sorted(_LOCATION.finditer(output), key=lambda each: not _ERROR.search(each[4])):
            path = posixpath.normpath(match[1])
            if cause and path in tree and (code := _find_origin(ops, path, tree[path], int(match[2] or match[3]))):
                raise CompileError(f"{Diagnostic(code.location, cause[1])}\n\n{output}") from error
        raise


def _find_origin(ops: Sequence[OpDef], path: str, text: str, line: int) -> Code | None:
    """Returns the longest code fragment that overlaps `line`. Ignores whitespace, because lines may be wrapped."""
    lines = [_strip_whitespace(each) for each in text.split("\n")]
    source, start, end = "".join(lines), sum(map(len, lines[: line - 1])), sum(map(len, lines[:line]))
    ops, name = add_dependencies(ops), posixpath.basename(path)
    owners = [op for op in ops if re.fullmatch(rf"{op.name}(Kernels|Plan)\.[\w.]+|{_FORMULA_TABLES}", name)]
    fragments = [(_strip_whitespace(code.text).removesuffix(";"), code) for op in owners for code in op.cpp_lines]
    for fragment, code in sorted(fragments, key=lambda each: -len(each[0])):
        if fragment and fragment in source[max(start - len(fragment) + 1, 0) : end + len(fragment) - 1]:
            return code
    return None


def _strip_whitespace(text: str) -> str:
    return "".join(text.split())
