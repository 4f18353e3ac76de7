"""Derives an op's effect on the dynamic range of its inputs from its formulas. It never executes them.

The measure is the degree of an expression: the power of an input t that it grows or shrinks with. That is 2 for t * t,
0.5 for sqrtf(t), -1 for 1 / t, 0 for a bounded function and infinite for an exponential. templates/glue/RangeEffect.hpp
defines the effects.
"""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from enum import Flag, auto

from generator.families.custom import CustomSpec
from generator.families.map import MapSpec
from generator.families.reduce import ReduceSpec
from generator.families.request import RequestSpec
from generator.model.op import OpDef, OpVariant
from generator.schema.code_rules import find_identifiers


class RangeEffect(Flag):
    EXPANDS = auto()
    PRESERVES = auto()
    LOGARITHM = auto()
    ROOT = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    POWER = auto()
    PERIODIC = auto()
    NORMALISED = auto()
    CONTRACTION = auto()


def _list_spellings(names: str) -> frozenset[str]:
    return frozenset(spelling for name in names.split() for spelling in (name, f"{name}f", f"__{name}f"))


_EXPONENTIALS = _list_spellings("exp exp2 exp10 expm1 sinh cosh tgamma ldexp scalbn")
_LOGARITHMS = _list_spellings("log log2 log10 log1p logb asinh acosh")
_ROOTS = {
    name: degree
    for key, degree in {"sqrt": 1 / 2, "rsqrt": -1 / 2, "cbrt": 1 / 3}.items()
    for name in _list_spellings(key)
}
_POWERS = _list_spellings("pow realPower")
_PERIODIC = _list_spellings("sin cos tan sincos sinpi cospi")
_BOUNDED = _PERIODIC | _list_spellings("sigmoid tanh erf erfc asin acos atan atan2 atanh erfinv erfcinv isnan isinf")
_MINIMA, _MAXIMA = _list_spellings("min fmin minimum"), _list_spellings("max fmax maximum")
_LINEAR = _MINIMA | _MAXIMA | _list_spellings("abs fabs copysign hypot fdim floor ceil round rint nearbyint trunc")
_LINEAR |= _list_spellings("fmod remainder flooredMod truncatedMod wrap toInteger static_cast float")
_MULTIPLY_ADDS, _QUOTIENTS = _list_spellings("fma mulAdd"), _list_spellings("quotient flooredQuotient")

_LOGARITHM_DEGREE = 1 / 64  # below that of any root

# Rewrites a C++ expression as a Python one with the same degree.
_TO_PYTHON = (
    (r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFuU]\b", r"\1"),
    (r"\bstd::|(?<=\w)<\w+>(?=\()|!(?!=)", ""),
    (r"\?|&&", " and "),
    (r":|\|\|", " or "),
)


class _UnknownDegreeError(Exception):
    """The formula has statements, or calls a function that this module does not know."""


def _parse_formula(formula: str) -> ast.expr:
    for pattern, replacement in _TO_PYTHON:
        formula = re.sub(pattern, replacement, formula)
    try:
        return ast.parse(formula.strip(), mode="eval").body
    except SyntaxError as error:
        raise _UnknownDegreeError from error


def _is_clamp(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name(outer), [ast.Call(ast.Name(inner), [_, first_bound]), second_bound]):
            has_both_sides = all({outer, inner} & names for names in (_MINIMA, _MAXIMA))
            return has_both_sides and not find_identifiers(map(ast.unparse, (first_bound, second_bound)))
    return False


def _compute_degree(node: ast.expr, degrees: Mapping[str, float]) -> float:
    """Names that are not in `degrees` are constants."""

    def compute_dominant(*terms: ast.expr) -> float:
        return max((_compute_degree(term, degrees) for term in terms), key=abs, default=0)

    def compute_product(left: ast.expr, right: ast.expr, right_exponent: int = 1) -> float:
        first, second = (compute_dominant(factor) for factor in (left, right))
        if first and second and (_is_clamp(left) or _is_clamp(right)):  # a gate, as in a hard swish
            return first if _is_clamp(right) else right_exponent * second
        if math.isnan(degree := first + right_exponent * second):
            raise _UnknownDegreeError
        return degree

    match node:
        case ast.Name(name):
            return degrees.get(name, 0)
        case ast.Constant() | ast.Compare():
            return 0
        case ast.UnaryOp(_, operand):
            return compute_dominant(operand)
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            return compute_product(left, right, -1 if isinstance(operator, ast.Div) else 1)
        case ast.BinOp(left, _, right):
            return compute_dominant(left, right)
        case ast.BoolOp(_, values):
            return compute_dominant(*values)
        case ast.Call(ast.Name(name), [left, right, addend]) if name in _MULTIPLY_ADDS:
            return max(compute_product(left, right), compute_dominant(addend), key=abs)
        case ast.Call(ast.Name(name), [left, right]) if name in _QUOTIENTS:
            return compute_product(left, right, -1)
        case ast.Call(ast.Name(name), [base, exponent]) if name in _POWERS:
            if re.fullmatch(r"-?[\d.]+", literal := ast.unparse(exponent)):
                return float(literal) and float(literal) * compute_dominant(base)
        case ast.Call(ast.Name(name), arguments):
            degree = compute_dominant(*arguments)
            if degree == 0 or name in _BOUNDED:
                return 0
            if name in _EXPONENTIALS:
                return math.inf
            if name in _LOGARITHMS:
                return 1 if math.isinf(degree) else _LOGARITHM_DEGREE
            if name in _LINEAR or name in _ROOTS:
                return degree * _ROOTS.get(name, 1)
    raise _UnknownDegreeError


def _classify_degree(degree: float) -> RangeEffect:
    if degree == 0:
        return RangeEffect(0)
    effect = RangeEffect.QUOTIENT if degree < 0 else RangeEffect(0)
    if abs(degree) > 1 + _LOGARITHM_DEGREE:
        return effect | RangeEffect.EXPANDS
    if abs(degree) >= 1 - _LOGARITHM_DEGREE:
        return effect | RangeEffect.PRESERVES
    return effect | (RangeEffect.ROOT if abs(degree) > _LOGARITHM_DEGREE else RangeEffect.LOGARITHM)


def _derive_from_calls(formulas: Sequence[str]) -> RangeEffect:
    """For code whose degree is unknown: it has the effect of each function that it calls."""
    names, effect = find_identifiers(formulas), RangeEffect.PRESERVES
    for functions, implied in (
        (_EXPONENTIALS | _POWERS, RangeEffect.EXPANDS),
        (_ROOTS.keys() | _POWERS, RangeEffect.ROOT),
        (_LOGARITHMS, RangeEffect.LOGARITHM),
        (_PERIODIC, RangeEffect.PERIODIC),
    ):
        effect |= implied if names & functions else RangeEffect(0)
    return effect


def derive_formula_effect(formula: str, inputs: Sequence[str], later_formulas: Sequence[str] = ()) -> RangeEffect:
    """Each of `later_formulas` is applied to the result before it, which it calls a, b or y."""

    def compute_result_degree(large_inputs: Sequence[str]) -> float:
        degree = _compute_degree(_parse_formula(formula), dict.fromkeys(large_inputs, 1))
        for later in later_formulas:
            degree = _compute_degree(_parse_formula(later), dict.fromkeys("aby", degree))
        return degree

    by_calls = _derive_from_calls([formula, *later_formulas])
    effect = by_calls & RangeEffect.PERIODIC
    try:
        match _parse_formula(formula):
            case ast.Call(ast.Name(name), [ast.Name(base), ast.Name(exponent)]) if name in _POWERS:
                if [base, exponent] == list(inputs):
                    return by_calls | RangeEffect.POWER
        for name in inputs:
            effect |= _classify_degree(compute_result_degree([name]))
        is_product = RangeEffect.EXPANDS in _classify_degree(compute_result_degree(inputs)) & ~effect
    except _UnknownDegreeError:
        return by_calls | RangeEffect.EXPANDS | RangeEffect.ROOT
    return effect | RangeEffect.PRODUCT if is_product else effect


def derive_range_effect(variant: OpVariant, op: OpDef) -> RangeEffect:
    spec, inputs = variant.spec, ["a", "b"] if variant.variadic else [operand.name for operand in variant.inputs]
    match spec:
        case MapSpec():
            return derive_formula_effect(spec.compute.for_float, inputs, [spec.then] if spec.then else [])
        case ReduceSpec(combine=combine) if combine is not None:
            return derive_formula_effect(spec.element.for_float, inputs, [combine.for_float, spec.finish.for_float])
        case RequestSpec(formulas={"deviation": deviation}):
            is_softmax = RangeEffect.EXPANDS in _derive_from_calls([deviation])
            return RangeEffect.EXPANDS | RangeEffect.NORMALISED if is_softmax else RangeEffect(0)
        case RequestSpec(formulas={"combine": combine} as formulas):
            later_formulas = [combine, formulas.get("finish", "a")]
            return derive_formula_effect(formulas.get("element", inputs[0]), inputs[:1], later_formulas)
        case CustomSpec():
            return _derive_from_calls([spec.functions, *(body.text for body in spec.bodies)])
    return {"copy": RangeEffect.PRESERVES, "contraction": RangeEffect.CONTRACTION}.get(op.family, RangeEffect(0))


def format_range_effect(variant: OpVariant, op: OpDef) -> str:
    names = (f"RangeEffect::k{str(flag.name).title()}" for flag in derive_range_effect(variant, op))
    return " | ".join(names) or "0"


def group_by_range_effect(op: OpDef) -> dict[str, list[OpVariant]]:
    """Returns the variants by the C++ expression of their effect. The last group is the largest."""
    groups: dict[str, list[OpVariant]] = {}
    for variant in op.variants:
        groups.setdefault(format_range_effect(variant, op), []).append(variant)
    return dict(sorted(groups.items(), key=lambda group: len(group[1])))
