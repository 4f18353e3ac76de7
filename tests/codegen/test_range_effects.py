import pytest

from generator.codegen.range_effects import RangeEffect, derive_formula_effect, derive_range_effect
from generator.frontend.registry import load_ops


def parse_effect(names):
    return RangeEffect(sum(RangeEffect[name].value for name in names.split()))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x < 0 ? slope * x : x", "PRESERVES"),
        ("x * x * 1e-3f", "EXPANDS"),
        ("powf(x, 3.0f)", "EXPANDS"),
        ("powf(x, -0.5f)", "ROOT QUOTIENT"),
        ("__expf(-x) + 1", "EXPANDS"),
        ("std::sqrt(x * x + 1.f)", "PRESERVES"),
        ("x * tanhf(log1pf(expf(x)))", "PRESERVES"),
        ("x * fminf(fmaxf(x + 3, 0.0f), 6.0f) / 6", "PRESERVES"),
        ("x * fmaxf(x, 0.0f)", "EXPANDS"),
        ("log2f(fabsf(x) + 1e-12f)", "LOGARITHM"),
        ("x != 0 && !isnan(x) ? 1 / x : 0", "PRESERVES QUOTIENT"),
        ("static_cast<float>(x > 0)", ""),
        ("x + sinf(x) * sinf(x)", "PRESERVES PERIODIC"),
        ("cosf(x * y)", "PERIODIC"),
        ("fmaf(x, y, 1)", "PRESERVES PRODUCT"),
        ("x / y", "PRESERVES QUOTIENT"),
        ("powf(x, y)", "EXPANDS PRESERVES ROOT POWER"),
        # The degree of these is unknown, so a path may start, continue or end at them.
        ("powf(x, alpha)", "EXPANDS PRESERVES ROOT"),
        ("userFunction(x)", "EXPANDS PRESERVES ROOT"),
        ("expf(x) / expf(x)", "EXPANDS PRESERVES ROOT"),
        ("[&] { return sinf(x); }()", "EXPANDS PRESERVES ROOT PERIODIC"),
    ],
)
def test_effect_of_a_formula(formula, expected):
    assert derive_formula_effect(formula, ["x", "y"]) == parse_effect(expected)


@pytest.mark.parametrize(
    ("name", "operation", "expected"),
    [
        ("Reduction", "MEAN", "PRESERVES"),
        ("Reduction", "SUMSQ", "EXPANDS"),
        ("Reduction", "PROD", "EXPANDS"),
        ("UnaryOp", "GELU", "PRESERVES"),
        ("Eltwise", "PROD", "PRESERVES PRODUCT"),
        ("Pooling", "AVEPOOL", "PRESERVES"),
        ("Softmax", None, "EXPANDS NORMALISED"),
        ("LayerNorm", None, ""),
        ("Raster", None, "PRESERVES"),
        ("MatMul", None, "CONTRACTION"),
    ],
)
def test_effect_of_a_definition(name, operation, expected):
    (op,) = load_ops(names=[name])
    variant = next(each for each in op.variants if each.operation == operation)
    assert derive_range_effect(variant, op) == parse_effect(expected)
