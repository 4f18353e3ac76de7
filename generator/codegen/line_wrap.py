"""Wraps C++ lines that exceed LINE_LIMIT after names from a definition or a target are substituted."""

import re
import textwrap

LINE_LIMIT = 120
_LONG_LINE = re.compile(rf"\n(.{{{LINE_LIMIT + 1},}})")  # searching for a literal is much faster than for ^

# A literal is one token, so that a break never falls inside it.
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*|, |(?<= )(?:&&|\|\||\+) |[(){}]""")


def wrap_cpp(text: str) -> str:
    return _LONG_LINE.sub(lambda match: "\n" + "\n".join(_wrap_line(match[1])), f"\n{text}")[1:]


def _wrap_line(line: str) -> list[str]:
    code = line.lstrip()
    indent = line[: len(line) - len(code)]
    if len(line) <= LINE_LIMIT or code.startswith("#") or line.endswith("\\"):
        return [line]
    if code.startswith("// "):
        parts = textwrap.wrap(code[3:], LINE_LIMIT - len(indent) - 3, break_long_words=False, break_on_hyphens=False)
        return [line] if any(part.endswith("\\") for part in parts) else [f"{indent}// {part}" for part in parts]

    # Break after the last comma (or else operator) that fits in the outermost brackets, and align with the bracket.
    brackets: list[int] = []
    breaks = []
    for token in _TOKEN.finditer(line):
        if token.end() > LINE_LIMIT + 1:
            break
        if token[0] in "({":
            brackets.append(token.end())
        elif token[0] in ")}":
            brackets = brackets[:-1]
        elif token[0] in (", ", "&& ", "|| ", "+ "):
            is_comma = token[0] == ", "
            column = brackets[-1] if brackets else len(indent) + (0 if is_comma else 4)
            breaks.append((is_comma, -len(brackets), token.end(), column))
    if not breaks:
        return [line]
    *_, position, column = max(breaks)
    if column > LINE_LIMIT * 2 // 3:
        column = len(indent) + 4
    return [line[: position - 1], *_wrap_line(" " * column + line[position:])]
