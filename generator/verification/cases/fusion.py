"""The core's fused kernels and type conversion, wrapped as ops so that `verify` reaches them.

Their planners are in templates/harness/CorePlanners.cpp.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from math import inf
from typing import Any

from generator.codegen.translation_units import CONVERT_UNIT, ELEMENTWISE_UNIT, REDUCTION_UNIT
from generator.families.base import SCALAR_KINDS
from generator.families.contraction import FUSED_GEMM_UNIT, ContractionFamily
from generator.model.case import CaseSpec, Input, Shape
from generator.model.dtype import FLOAT_TYPES, DataType
from generator.model.op import Code, OpDef, OpVariant, add_dependencies
from generator.model.signature import Attribute, Operand
from generator.model.target import Target
from generator.runtime.arrays import get_float_range
from generator.verification.cases.contraction import derive_cases
from generator.verification.cases.fused_reductions import FUSED_REDUCTIONS, REQUIRED_OPS, FusedReduction
from generator.verification.cases.programs import (
    CONVOLUTION_REFERENCE,
    ELEMENTWISE_REFERENCE,
    build_convolution_cases,
    build_elementwise_cases,
)

_HARNESS_SOURCES = (
    "harness/CorePlanners.cpp",
    "core/ir/*Graph.cu",
    "core/passes/*.cu",
    "execution/plan/elementwise/*.cu",
    "execution/plan/map/*.cu",
    "execution/plan/reduction/*.cu",
    "execution/plan/scan/*.cu",
)


# Their products and sums are exact on tensor cores too.
_QUARTERS = (-0.5, -0.25, 0, 0.25, 0.5)

_BOUNDS = tuple(Attribute(name, SCALAR_KINDS[0]) for name in ("low", "high"))

_CONVOLUTION_OPERANDS = "x w bias slope residual scale? shift? -> y"

_ATTENTION = """
scores = np.einsum("brhd,bkhd->bhrk", q, k, optimize=True) * factor / divisor
for bias in (each for each in (mask, second_mask) if each is not None):
    lower, upper = np.minimum(scores, bias), np.maximum(scores, bias)
    scores = np.where((lower == np.finfo(np.float16).min) & (upper > lower), lower, scores + bias)
weights = np.exp(scores - scores.max(-1, keepdims=True, initial=np.finfo(np.float32).min))
totals = weights.sum(-1, keepdims=True)
np.einsum("bhrk,bkhd->brhd", np.where(totals == 0, 0, weights / totals), v, optimize=True)
"""
_HORIZONTAL = """
pairs = [(w0, b0), (w1, b1), (w2, b2)]
tuple(np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0]) + b[:, None, None] for w, b in pairs if w is not None)
"""


def select_supported_ops(ops: Sequence[OpDef], target: Target) -> list[OpDef]:
    """Drops each op whose required kernels all need a capability that `target` lacks."""
    return [op for op in ops if not op.required_kernels or {*op.required_kernels} & {*op.unit.select_kernels(target)}]


def build_fusion_ops(ops: Sequence[OpDef]) -> list[OpDef]:
    """Returns nothing unless `ops` has a dense GEMM, whose kernels they share."""
    base = next((op for op in ops if op.family == ContractionFamily.name and not op.packed), None)
    if base is None:
        return []
    activations = [variant for op in add_dependencies(ops) for variant in op.variants if variant.spec.is_activation]
    epilogue = _build_epilogue(base, activations[-1] if activations else None)
    names = {op.name for op in add_dependencies(ops)}
    programs = _build_programs(base) if "BinaryOp" in names else []
    programs += [_build_reduction(base, each) for each in FUSED_REDUCTIONS if names.issuperset(REQUIRED_OPS)]
    return [*programs, _build_attention(base), epilogue, _build_horizontal_fusion(base), _build_conversion(base)]


def _build_programs(base: OpDef) -> list[OpDef]:
    ops = []
    for name, operands, reference, cases, unit in (
        ("FusedElementwise", "a b c d -> y", ELEMENTWISE_REFERENCE, build_elementwise_cases(), ELEMENTWISE_UNIT),
        ("FusedConvolution", _CONVOLUTION_OPERANDS, CONVOLUTION_REFERENCE, build_convolution_cases(), FUSED_GEMM_UNIT),
    ):
        op = _derive_op(base, name, operands, reference=Code(reference, base.location), examples=tuple(cases))
        ops.append(replace(op, unit=unit, required_kernels=unit.kernels, parent_ops=(base.name, "BinaryOp")))
    return ops


def _derive_op(base: OpDef, name: str, operands: str, attributes: tuple[Attribute, ...] = (), **test: Any) -> OpDef:
    """Returns a copy of `base` for `operands` such as "x bias? -> y". `test` replaces fields of its TestSpec."""
    inputs, outputs = (
        tuple(Operand(each.rstrip("?"), base.output.type, is_optional="?" in each) for each in names.split())
        for names in operands.split("->")
    )
    signature: dict[str, Any] = {"name": name, "inputs": inputs, "outputs": outputs, "attributes": attributes}
    test = {"then_reference": None, "case_suite": "fusion", "benchmarks": (), **test}
    variant = replace(base.variants[0], **signature, test=replace(base.variants[0].test, **test))
    op = replace(base, **signature, variants=(variant,))
    return replace(op, required_kernels=(), harness_sources=_HARNESS_SOURCES, parent_ops=(base.name,))


def _build_attention(base: OpDef) -> OpDef:
    kernels = tuple(each for each in base.unit.kernels if each.name.startswith("attention"))

    def make_case(name: str, sizes: Shape, head_dims: Shape, mask: Shape = (), shift: float = 0) -> list[CaseSpec]:
        batch, heads, rows, keys = sizes
        mask_values = (shift, shift + 1, shift - 3, shift, -inf if keys > 30 else shift)
        inputs = (
            Input((batch, rows, heads, head_dims[0]), bounds=(-2, 2)),
            Input((batch, keys, heads, head_dims[0]), bounds=(-2, 2)),
            Input((batch, keys, heads, head_dims[1]), bounds=(-1, 1)),
            Input((), value=3),
            Input((), value=round(head_dims[0] ** 0.5)),
            *([Input(mask, choices=mask_values)] if mask else []),
        )
        shared_bytes = kernels[max(head_dims) > 64].shared_bytes
        # Each softmax weight is rounded to the data type before it multiplies a value of at most 1.
        return [
            CaseSpec(name, inputs, types=(dtype,), shared_bytes=shared_bytes, tolerance=2.0 ** (23 - bits))
            for dtype, bits in (("float16", 11), ("bfloat16", 8))
        ]

    def mask_whole_rows(each: CaseSpec) -> CaseSpec:
        lowest = -get_float_range(each.types[0])[1] if each.types else 0
        return replace(each, inputs=(*each.inputs[:5], Input((9, 1), values=(0, lowest, -inf))))

    def add_second_mask(each: CaseSpec) -> CaseSpec:
        return replace(each, inputs=(*each.inputs, Input((2, 1, 9, 70), bounds=(-2, 2))))

    cases = (
        *map(add_second_mask, make_case("attention_two_masks", (2, 3, 9, 70), (8, 8), mask=(3, 9, 70))),
        *map(mask_whole_rows, make_case("attention_masked_rows", (1, 1, 9, 70), (8, 8))),
        *make_case("attention_small", (1, 1, 3, 5), (8, 16)),
        *make_case("attention_ragged", (2, 3, 37, 71), (40, 24), mask=(2, 1, 1, 71)),
        *make_case("attention_whole_tiles", (1, 2, 64, 128), (64, 64), mask=(64, 128)),
        *make_case("attention_long", (1, 1, 17, 449), (16, 64)),
        *make_case("attention_many_rows", (1, 2, 161, 65), (16, 8), mask=(2, 161, 65)),
        *make_case("attention_half_blocks", (1, 2, 100, 40), (8, 8)),
        *make_case("attention_low_scores", (1, 1, 9, 70), (8, 8), mask=(70,), shift=-120),
        *make_case("attention_deep", (2, 1, 19, 200), (128, 72), mask=(19, 200)),
        make_case("attention_most_rows", (1, 1, 65601, 2), (8, 8))[0],
    )
    reference = Code(_ATTENTION, base.location)
    operands = "q k v factor divisor mask? second_mask? -> y"
    op = _derive_op(base, "FusedAttention", operands, reference=reference, examples=cases)
    return replace(op, required_kernels=kernels)


def _build_epilogue(base: OpDef, activation: OpVariant | None) -> OpDef:
    def make_case(name: str, m: int, k: int, n: int, low: float = -0.75, high: float = 1.5) -> CaseSpec:
        shapes = (m, k), (n, k), (n,), (m, n)
        inputs = tuple(Input(shape, choices=_QUARTERS) for shape in shapes)
        return CaseSpec(f"epilogue_{name}", inputs, {"low": low, "high": high})

    cases = [
        make_case("whole_vectors", 131, 24, 264),
        make_case("ragged", 70, 19, 37, high=inf),
        make_case("split", 9, 1600, 24, -inf, inf),
        make_case("split_ragged", 3, 1600, 13, -inf, 3),
    ]
    gemm, then = "left @ right.T + bias", Code("(y + residual).clip(low, high)", base.location)
    test = {"reference": Code(gemm, base.location), "then_reference": then, "examples": (*cases, *derive_cases(cases))}
    if activation:
        reference = activation.test.reference
        test["reference"] = replace(reference, text=f"{activation.inputs[0].name} = {gemm}\n{reference.text}")
        test["tolerance"] = activation.test.tolerance
    op = _derive_op(base, "FusedEpilogue", "left right bias residual -> y", _BOUNDS, **test)
    return replace(op, parent_ops=(base.name, activation.name)) if activation else op


def _build_horizontal_fusion(base: OpDef) -> OpDef:
    def make_case(name: str, count: int, image: Shape, n: int) -> CaseSpec:
        weights = Input((n, image[1], 1, 1), packed=True), Input((n,))
        return CaseSpec(name, (Input(image, packed=True), *weights * count), packed_output=True, output_count=count)

    cases = [make_case("siblings_two", 2, (2, 11, 5, 7), 21), make_case("siblings_three_split", 3, (1, 1600, 3, 1), 13)]
    operands, reference = "x w0 b0 w1 b1 w2? b2? -> y0 y1 y2?", Code(_HORIZONTAL, base.location)
    return _derive_op(base, "FusedSiblings", operands, reference=reference, examples=tuple(cases))


def _build_reduction(base: OpDef, fused: FusedReduction) -> OpDef:
    test = {"reference": Code(fused.reference, base.location), "examples": fused.cases, "tolerance": 32}
    op = _derive_op(base, fused.name, fused.operands, fused.attributes, **test)
    kernels = tuple(each for each in REDUCTION_UNIT.kernels if each.name == fused.kernel)
    return replace(op, unit=REDUCTION_UNIT, required_kernels=kernels, parent_ops=(base.name, *REQUIRED_OPS))


def _build_conversion(base: OpDef) -> OpDef:
    def make_cases(source: DataType, target: DataType) -> list[CaseSpec]:
        name = f"conversion_from_{source.name}"
        attributes = dict(zip(("low", "high"), get_float_range(target.name), strict=True))
        largest = get_float_range(source.name)[1]
        magnitudes = (*(min(each, largest) for each in (1e-12, 2**-25, 65504, 65520, 1e9)), largest, inf)
        extremes = tuple(sign * magnitude for magnitude in magnitudes for sign in (1, -1))
        case = CaseSpec(name, (Input((37, 211), dtype=source),), attributes, types=(target.name,))
        return [case, replace(case, name=f"{name}_extremes").replace_inputs(shape=(2, 7), values=extremes)]

    cases = tuple(case for pair in permutations(FLOAT_TYPES, 2) for case in make_cases(*pair))
    code = Code("np.where(np.isfinite(x) & (x != 0), np.copysign(abs(x).clip(low, high), x), x).T", base.location)
    op = _derive_op(base, "Conversion", "x -> y", _BOUNDS, reference=code, examples=cases, samples="any", tolerance=0)
    return replace(op, unit=CONVERT_UNIT, required_kernels=CONVERT_UNIT.kernels)
