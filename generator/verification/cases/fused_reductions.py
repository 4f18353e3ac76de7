"""The cases and references of the kernels that fuseReductions selects."""

from dataclasses import dataclass, replace
from math import inf

from generator.families.base import SCALAR_KINDS
from generator.model.case import CaseSpec, Input, Shape
from generator.model.dtype import FLOAT32
from generator.model.signature import Attribute

# The ops whose formulas the planners of these cases name.
REQUIRED_OPS = ("BinaryOp", "UnaryOp", "Reduction", "LayerNorm", "Softmax")


@dataclass(frozen=True)
class FusedReduction:
    name: str  # of its planner
    operands: str
    kernel: str  # that its cases must launch
    reference: str
    cases: tuple[CaseSpec, ...]
    attributes: tuple[Attribute, ...] = ()


_NORMALISE = """
def normalise(rows, epsilon=1e-5):
    return (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + epsilon)
"""
_RESIDUAL_NORM = f"""{_NORMALISE}
total = x + residual.swapaxes(1, 2)
total, (normalise(total) if gain is None else normalise(total) * gain + bias).swapaxes(1, 2)
"""
_GROUP_NORM = f"""{_NORMALISE}
normalise(x.reshape(len(x) * groups, -1)).reshape(x.shape) * (1 if gain is None else gain)
"""
_MASKED_SOFTMAX = """
weights = np.exp(x * factor + mask)
weights / weights.sum(-1, keepdims=True).clip(1e-30)
"""
_DENSE_CHAIN = """
hidden = (x[..., 0, 0] @ w0[..., 0, 0].T + b0).clip(0)
1 / (1 + np.exp(-(hidden @ w1[..., 0, 0].T + b1)))[..., None, None]
"""


def _make_input(*shape: int, packed: bool = False) -> Input:
    return Input(shape, packed, bounds=(-1, 2))


def _make_residual_case(name: str, count: int, side: int, length: int) -> CaseSpec:
    affine = [replace(_make_input(length), dtype=FLOAT32)] * (2 if length % 8 == 0 else 0)
    addend = Input((count, side, side, length), choices=tuple(each / 16 for each in range(-16, 33)))  # sums are exact
    return CaseSpec(f"residual_norm_{name}", (addend, addend, *affine), output_count=2)


def _make_decomposed_case(name: str, rows: int, length: int) -> CaseSpec:
    gain = replace(_make_input(length), dtype=FLOAT32)
    return CaseSpec(f"decomposed_norm_{name}", (_make_input(rows, length), Input((), value=0.125), gain))


def _make_softmax_case(name: str, shape: Shape, mask: Shape) -> CaseSpec:
    scores = Input(shape, choices=tuple(index / 16 for index in range(-32, 33)))  # the masked scores are exact in fp16
    inputs = scores, Input((), value=3), Input(mask, choices=(0, 0, -2, -inf))
    return CaseSpec(f"masked_softmax_{name}", inputs)


def _make_group_case(name: str, shape: Shape, groups: int) -> CaseSpec:
    gain = [_make_input(shape[1], 1, 1)] if shape[1] % 8 == 0 else []
    inputs = _make_input(*shape, packed=True), *gain
    return CaseSpec(f"group_norm_{name}", inputs, {"groups": groups}, packed_output=True)


def _make_dense_case(name: str, rows: int, input_count: int, hidden_count: int, output_count: int) -> CaseSpec:
    inputs = (
        Input((rows, input_count, 1, 1), packed=True),
        *(Input((hidden_count, input_count, 1, 1), packed=True), Input((hidden_count,))),
        *(Input((output_count, hidden_count, 1, 1), packed=True), Input((output_count,))),
    )
    return CaseSpec(f"dense_chain_{name}", inputs, packed_output=True).replace_inputs(choices=(-0.25, 0, 0.125, 0.25))


_RESIDUAL_CASES = (
    _make_residual_case("short", 3, 5, 96),
    _make_residual_case("many_rows", 9, 17, 24),
    _make_residual_case("longest_plain", 1, 2, 4096),
    _make_residual_case("long", 1, 2, 6152),
    _make_residual_case("unaligned", 2, 3, 37),
)
_DECOMPOSED_CASES = (
    _make_decomposed_case("short", 700, 3),
    _make_decomposed_case("aligned", 37, 264),
    _make_decomposed_case("one_row", 1, 1001),
    _make_decomposed_case("longest", 3, 8192),
)
_SOFTMAX_CASES = (
    _make_softmax_case("aligned", (2, 3, 7, 64), (2, 1, 1, 64)),
    _make_softmax_case("unaligned", (3, 11, 197), (11, 197)),
    _make_softmax_case("whole_rows", (19, 16), (19, 1)),
)
_GROUP_CASES = (
    _make_group_case("one_chunk", (2, 160, 5, 7), 8),
    _make_group_case("instances", (1, 40, 31, 37), 40),
    _make_group_case("padded", (2, 21, 29, 31), 7),
    _make_group_case("partial_tile", (1, 102, 13, 29), 34),
    _make_group_case("one_group", (1, 1032, 3, 7), 1),
)
_DENSE_CASES = (
    _make_dense_case("odd", 3, 21, 3, 13),
    _make_dense_case("several_blocks", 1, 1152, 48, 515),
    _make_dense_case("widest_hidden", 2, 8, 256, 1),
    _make_dense_case("most_inputs", 1, 4096, 8, 8),
)

FUSED_REDUCTIONS = (
    FusedReduction(
        "FusedResidualNorm", "x residual gain? bias? -> sum y", "rows_plain", _RESIDUAL_NORM, _RESIDUAL_CASES
    ),
    FusedReduction(
        "FusedDecomposedNorm",
        "x epsilon gain -> y",
        "rows_programs",
        f"{_NORMALISE}normalise(x, epsilon) * gain",
        _DECOMPOSED_CASES,
    ),
    FusedReduction("FusedMaskedSoftmax", "x factor mask -> y", "rows_programs", _MASKED_SOFTMAX, _SOFTMAX_CASES),
    FusedReduction(
        "FusedGroupNorm",
        "x gain? -> y",
        "group_norm",
        _GROUP_NORM,
        _GROUP_CASES,
        (Attribute("groups", SCALAR_KINDS[1]),),
    ),
    FusedReduction("FusedDenseChain", "x w0 b0 w1 b1 -> y", "dense_chain", _DENSE_CHAIN, _DENSE_CASES),
)
