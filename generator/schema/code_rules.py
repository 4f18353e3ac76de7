"""Rules for values that are C++ or Python. They never execute the code."""

import ast
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from generator.model.op import Code
from generator.schema.rules import KeyPath, Rule, Scalar, ValidationContext
from generator.schema.yaml_node import Node
from generator.support.errors import format_unknown_name
from generator.support.templates import find_templates

_SKIPPED = re.compile(r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|(?<!\w)'(?:\\.|[^'\\\n])*'?|\b\d[\w.']*""")
_NAME = re.compile(r"(?<![\w.])(?<!::)(?<!->)[A-Za-z_]\w*+(?!\s*::)")
_FLOAT_LITERAL = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fF]?;?")
_BRACKETS = {")": "(", "]": "[", "}": "{"}

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc erfcinv erfinv exp exp10 exp2
    expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb
    lrint lround nearbyint nextafter pow remainder rint round rsqrt scalbn sin sinh sqrt tan tanh tgamma trunc"""
_OTHERS = """abs min max isfinite isinf isnan signbit and or not true false sizeof static_cast decltype const bool char
    short int long unsigned signed float double size_t INFINITY NAN HUGE_VALF"""
_STANDARD = frozenset([*_MATH.split(), *(name + "f" for name in _MATH.split()), *_OTHERS.split()])
_STANDARD_PATTERN = re.compile(r"__\w+|u?int\d+_t|(U?INT\d*|FLT|M)_\w+")

# The headers whose declarations a formula may use.
_HEADERS = (
    *("kernel/Device.cuh", "kernel/Launch.hpp", "kernel/Math.cuh", "kernel/custom/Custom.cuh"),
    *("plan/Problem.hpp", "plan/custom/CustomPlan.hpp"),
)
_DECLARATION = re.compile(r"^(?:(?:using|struct) (\w+)|[A-Za-z][^(=\n]* (\w+)(?:\(| =))", re.MULTILINE)


def find_identifiers(formulas: Iterable[str]) -> frozenset[str]:
    """Returns the identifiers in C++ text, except members and qualified names."""
    return frozenset(name for formula in formulas for name in _NAME.findall(_SKIPPED.sub(" ", formula)))


def load_library_names(overrides: Path | None) -> frozenset[str]:
    """Returns the names that the built-in headers and those in `overrides` declare for formulas."""
    builtin, effective = find_templates(None), find_templates(overrides)
    paths = [files[name] for files in (builtin, effective) for name in _HEADERS]
    paths += [effective[name] for name in effective.keys() - builtin.keys() if name.endswith((".cuh", ".hpp", ".h"))]
    texts = [path.read_text("utf-8", "replace") for path in dict.fromkeys(paths)]
    return _STANDARD | {"".join(groups) for text in texts for groups in _DECLARATION.findall(text)}


@dataclass(frozen=True)
class CppRule(Rule):
    """An expression over `names` and the names declared in `groups`. Statements are left to the compiler."""

    names: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> None:
        lines = node.as_text().splitlines()
        context.cpp_lines += [Code(line, node.locate_line(index)) for index, line in enumerate(lines)]
        code = _SKIPPED.sub(" ", node.as_text()).strip().removesuffix(";")
        if non_ascii := next((character for character in code if not character.isascii()), None):
            context.add(node.location, f"C++ has no character '{non_ascii}'; type its ASCII form")
        elif bracket := _find_unmatched_bracket(code):
            context.add(node.location, f"unmatched '{bracket}'; within {{ }}, quote a formula that has a comma")
        if ";" in code or "{" in code:
            return
        in_scope = {*self.names, *(name for group in self.groups for name in context.declared[group])}
        undeclared = find_identifiers([code]) - {*in_scope, *context.declared["library"], *context.declared["types"]}
        for name in sorted(undeclared)[:20]:
            if not _STANDARD_PATTERN.fullmatch(name):
                is_call = re.search(rf"\b{name}\s*\(", code)
                known = context.declared["library"] if is_call else in_scope
                context.add(node.locate_word(name), format_unknown_name("function" if is_call else "name", name, known))


@dataclass(frozen=True)
class IntegerCppRule(CppRule):
    """An expression whose value becomes an integer. A fractional literal is an error that ends in `advice`."""

    advice: str = ""

    def parse(self, node: Node, context: ValidationContext, path: KeyPath) -> None:
        super().parse(node, context, path)
        if (literal := _FLOAT_LITERAL.fullmatch(node.as_line())) and not float(literal[1]).is_integer():
            context.add(node.location, f"'{path[-1]}' must be an integer, but is {node.as_line()}{self.advice}")


def _find_unmatched_bracket(text: str) -> str | None:
    stack = []
    for character in re.findall(r"[][(){}]", text):
        if character not in _BRACKETS:
            stack.append(character)
        elif not stack or stack.pop() != _BRACKETS[character]:
            return str(character)
    return stack[-1] if stack else None


def parse_python(node: Node) -> Code:
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(node.as_text()).body
    except SyntaxError as error:
        node.locate_line((error.lineno or 1) - 1).fail(f"not valid Python: {error.msg}")
    except (ValueError, RecursionError, MemoryError):
        node.fail("not valid Python")
    if not body or not isinstance(body[-1], ast.Expr | ast.Return):
        node.fail("expected an expression, or statements that end in 'return'")
    return Code(node.as_text(), node.location)


PYTHON = Scalar(parse_python)
