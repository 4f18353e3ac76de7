"""Decides which translation units a backend has, and which of them an op uses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched, permutations

from generator.families import FAMILIES
from generator.families.base import Family
from generator.families.contraction import FUSED_GEMM_UNIT
from generator.model.dtype import FLOAT_TYPES
from generator.model.kernel import Kernel, TranslationUnit
from generator.model.op import OpDef, add_dependencies

_MAX_KERNELS_PER_SHARD = 64

CONVERT_UNIT = TranslationUnit(
    "ConvertKernels",
    tuple(
        Kernel(f"convert_{a.suffix}_{b.suffix}", "BatchedCopyParams", f"copyDirect<{a.cpp_type}, {b.cpp_type}>(params)")
        for a, b in permutations(FLOAT_TYPES, 2)
    ),
    directory="core",
)
ELEMENTWISE_UNIT = TranslationUnit(
    "ElementwiseKernels", (Kernel("elementwise", "ElementwiseKernelParams", "evaluateElementwise(params)"),), "core"
)
REDUCTION_UNIT = TranslationUnit(
    "FusedReductionKernels",
    (
        Kernel("rows_plain", "FusedRowsParams", "runRowInstructions<false>(params, nullptr)"),
        Kernel(
            "rows_programs",
            "ProgramRowsParams",
            "runRowInstructions<true>(params.rows, params.programs)",
            min_blocks_per_sm=2,
            is_grid_constant=True,
        ),
        Kernel(
            "group_norm",
            "GroupNormKernelParams",
            "GroupNormBlock(params.norm).run(params.epilogue)",
            min_blocks_per_sm=2,
            is_grid_constant=True,
        ),
        Kernel("dense_chain", "DenseChainParams", "computeDenseChain(params)", is_grid_constant=True),
    ),
    "core",
)


def list_op_families(op: OpDef) -> list[Family]:
    """Returns the families whose planners an op's plans may reach."""
    own = [FAMILIES[each.family] for each in (op, *op.callees.values())]
    return list(dict.fromkeys([*own, *(FAMILIES[name] for family in own for name in family.dependencies)]))


def list_op_units(op: OpDef) -> list[TranslationUnit]:
    """Returns the units whose kernels an op's plans may launch."""
    shared = [family.shared_unit for family in list_op_families(op) if family.shared_unit]
    return list(dict.fromkeys([op.unit, *(callee.unit for callee in op.callees.values()), *shared]))


def split_into_shards(op: OpDef) -> dict[TranslationUnit, OpDef]:
    """Splits a large unit by variant, so that `verify` recompiles only one shard after an edit."""
    family, count = FAMILIES[op.family], len(op.variants)
    if len(op.unit.kernels) <= _MAX_KERNELS_PER_SHARD or not op.selector or family.shared_unit:
        return {}
    shards = batched(op.variants, max(1, _MAX_KERNELS_PER_SHARD * count // len(op.unit.kernels)))
    return {
        replace(family.build_unit(shard, op.suffix_operands), extension=f".{index}.cpp"): replace(op, variants=shard)
        for index, shard in enumerate(shards)
    }


def list_backend_units(ops: Sequence[OpDef]) -> list[TranslationUnit]:
    """Returns every unit of device code in a backend with `ops`."""
    shared = [family.shared_unit for family in FAMILIES.values() if family.shared_unit]
    core = [CONVERT_UNIT, ELEMENTWISE_UNIT, FUSED_GEMM_UNIT, REDUCTION_UNIT]
    return list(dict.fromkeys([*core, *shared, *(op.unit for op in add_dependencies(ops))]))


def list_host_sources(tree: Iterable[str], ops: Sequence[OpDef]) -> list[str]:
    """Returns the backend's sources that contain no device code."""
    device = {unit.source for unit in list_backend_units(ops)}
    return sorted(path for path in tree if path.endswith(".cu") and path not in device and "harness/" not in path)
