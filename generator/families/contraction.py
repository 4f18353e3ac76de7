"""The contraction family: GEMMs, and convolutions of NC4HW4 images as implicit GEMMs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from generator.families.request import RequestFamily, RequestSpec
from generator.model.dtype import FLOAT_TYPES, DataType
from generator.model.kernel import Kernel, TranslationUnit
from generator.model.op import OpDef
from generator.model.signature import Signature
from generator.model.target import Capability
from generator.schema.yaml_node import Node, list_entries


@dataclass(frozen=True)
class Tile:
    m: int
    n: int
    min_blocks_per_sm: int
    arguments: tuple[int, int]  # SIMT: K per step, and rows per thread; tensor cores: stages, and pipeline lag
    uses_tensor_cores: bool = False
    has_fused_kernel: bool = False

    @property
    def name(self) -> str:
        return f"{'tensor_core' if self.uses_tensor_cores else 'simt'}_{self.m}x{self.n}"

    @property
    def stages(self) -> int:
        return self.arguments[0] if self.uses_tensor_cores else 0

    @property
    def shared_bytes(self) -> int:
        return self.stages * (self.m + self.n) * 128


# The SIMT tiles come first, so that a tile has the same index in every target.
_TILES = (
    Tile(16, 128, 4, (32, 2)),
    Tile(64, 64, 3, (32, 4), has_fused_kernel=True),
    Tile(128, 32, 3, (32, 4)),
    Tile(128, 128, 2, (16, 8)),
    Tile(64, 32, 3, (8, 1), uses_tensor_cores=True),
    Tile(64, 64, 3, (6, 1), uses_tensor_cores=True, has_fused_kernel=True),
    Tile(64, 128, 2, (4, 1), uses_tensor_cores=True),
    Tile(128, 64, 3, (3, 0), uses_tensor_cores=True, has_fused_kernel=True),
    Tile(128, 128, 2, (3, 0), uses_tensor_cores=True, has_fused_kernel=True),
    Tile(128, 192, 1, (5, 1), uses_tensor_cores=True),
    Tile(128, 256, 1, (4, 1), uses_tensor_cores=True),
)
# The largest head dimension, the dynamic shared memory in bytes, and the minimum blocks per SM.
_ATTENTION_TILES = ((64, 90 << 10, 2), (128, 102 << 10, 1))
_PARAMS = "GemmKernelParams"
_TENSOR_CORES = frozenset[Capability]({"tensor_cores"})

_MATRIX_SETTINGS = ("transposeLeft", "transposeRight")
_IMAGE_SETTINGS = (
    *("transposed", "groups", "outputs", "kernelY", "kernelX", "strideY", "strideX", "dilateY", "dilateX"),
    *("top", "left", "bottom", "right", "same", "valid", "low", "high"),
)


def _build_tile_kernel(tile: Tile, dtype: DataType) -> Kernel:
    function = "tensorCoreGemm" if tile.uses_tensor_cores else "simtGemm"
    arguments = ", ".join(map(str, (dtype.cpp_type, tile.m, tile.n, *tile.arguments)))
    name, call = f"gemm_{tile.name}_{dtype.suffix}", f"{function}<{arguments}>(params)"
    capabilities = _TENSOR_CORES if tile.uses_tensor_cores else frozenset()
    return Kernel(name, _PARAMS, call, tile.min_blocks_per_sm, not tile.stages, tile.shared_bytes, capabilities)


def _add_fusion(kernel: Kernel) -> Kernel:
    call = kernel.call.replace("(params)", "(params.gemm, GemmFusion{params.fusion})")
    return replace(kernel, name=kernel.name.replace("gemm", "gemm_fused"), params=f"Fused{_PARAMS}", call=call)


def _generate_kernels() -> Iterator[Kernel]:
    for dtype in FLOAT_TYPES:
        untiled = {
            "split_k_reduce": f"reduceSplitK<{dtype.cpp_type}>",
            "depthwise": f"depthwiseConv<{dtype.cpp_type}, 1, 3>",
            "depthwise_band": f"depthwiseConv<{dtype.cpp_type}, kBandPixels, 1>",
        }
        for name, function in untiled.items():
            yield Kernel(f"gemm_{name}_{dtype.suffix}", _PARAMS, f"{function}(params)", 3, waits_on_entry=False)
        call = f"depthwiseRowConv<{dtype.cpp_type}>(params)"
        yield Kernel(f"gemm_depthwise_row_{dtype.suffix}", _PARAMS, call, 2, waits_on_entry=False)
        yield from (_build_tile_kernel(tile, dtype) for tile in _TILES)
        for head_dim, shared_bytes, min_blocks in _ATTENTION_TILES if dtype.size == 2 else ():
            name = f"attention_head_{head_dim}_{dtype.suffix}"
            call = f"flashAttention<{dtype.cpp_type}, {head_dim}>(params)"
            yield Kernel(name, "AttentionParams", call, min_blocks, True, shared_bytes, _TENSOR_CORES)


_KERNELS = tuple(_generate_kernels())
_FUSED_VARIANTS = {"depthwise", *(tile.name for tile in _TILES if tile.has_fused_kernel)}
FUSED_GEMM_UNIT = TranslationUnit(
    "FusedGemmKernels",
    tuple(_add_fusion(each) for each in _KERNELS if each.name.partition("_")[2].rpartition("_")[0] in _FUSED_VARIANTS),
    directory="core",
)


class ContractionFamily(RequestFamily):
    name = "contraction"
    settings = (*_MATRIX_SETTINGS, *_IMAGE_SETTINGS)
    shared_unit = TranslationUnit("ContractionKernels", _KERNELS, "execution/kernel/contraction")
    dependencies = ("copy",)
    allows_extra_operands = True
    allows_stored_weights = True
    samples = "small"
    tiles = _TILES
    attention_tiles = _ATTENTION_TILES
    # A warp group computes 64 rows, so the two groups of a 64-row tile split its columns.
    group_widths = tuple(sorted({tile.n * tile.m // 128 for tile in _TILES if tile.uses_tensor_cores}))

    def list_limits(self, op: OpDef) -> list[str]:
        assert isinstance(op.spec, RequestSpec)
        if not op.packed:
            return ["NC4HW4 up to rank 2"]
        return ["strideY * strideX up to 4,096"] if "transposed" in op.spec.settings else []

    def check_operands(self, fields: Mapping[str, Node], signature: Signature) -> None:
        counts = signature.min_inputs, len(signature.inputs), len(signature.outputs)
        if not signature.has_one_float_type or counts != (2, 3, 1):
            fields["inputs"].fail("a contraction has two float inputs, an optional bias, and one output")
        for key, _ in list_entries(fields, "settings"):
            key.as_choice("setting", _IMAGE_SETTINGS if signature.packed else _MATRIX_SETTINGS)

    def requires_coverage(self, op: Signature, kernel: Kernel) -> bool:
        """Only images reach the depthwise kernels. Attention has its own cases, in verification/cases/fusion.py."""
        return not kernel.name.startswith(("attention",) if op.packed else ("attention", "gemm_depthwise"))
