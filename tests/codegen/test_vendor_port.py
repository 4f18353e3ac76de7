import pytest

from generator.codegen.vendor_port import VendorPort
from generator.frontend.registry import load_targets


@pytest.fixture(scope="module")
def ports():
    return {target.name: VendorPort(target) for target in load_targets()}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("cudaError_t error = cudaMalloc(&p, n);", "musaError_t error = musaMalloc(&p, n);"),
        ("#include <cuda_runtime.h>", "#include <musa_runtime.h>"),
        ('#include "core/CUDABackend.hpp"', '#include "core/MusaBackend.hpp"'),
        ("backend->getCUDARuntime()", "backend->getMusaRuntime()"),
        ("CUDARuntimeWrapper wrapper;", "MusaRuntimeWrapper wrapper;"),
        ("MNN::CUDA::f(); CUDA::g(); namespace CUDA {}", "MNN::MUSA::f(); MUSA::g(); namespace MUSA {}"),
        ("type == MNN_FORWARD_CUDA", "type == MNN_FORWARD_MUSA"),
    ],
)
def test_names_are_translated(ports, source, expected):
    assert ports["musa"].translate_source(source) == expected
    assert ports["cuda"].translate_source(source) == source


@pytest.mark.parametrize(
    "source",
    [
        "my_cudaMalloc(); xcudaMalloc(); cudaMalloc2();",
        "cudaMallocManaged();",  # absent from the target's API table, and starts with a name that is in it
        "MyCUDABackend a; CUDABackendX b; forgetCUDARuntime();",
        "MNN_FORWARD_CUDA_GRAPH | OLD_MNN_FORWARD_CUDA",
        "MNN::CUDAX::f(); XCUDA::g();",
        "#include <my_cuda_runtime.h>",
        "#include <cuda_runtime.hpp>",
        "// CUDA defines this order.",
    ],
)
def test_only_whole_identifiers_are_translated(ports, source):
    assert ports["musa"].translate_source(source) == source


def test_the_nested_inline_namespace_is_expanded_for_cpp17(ports):
    source = "namespace MNN::CUDA::inline opgen {\nint a;\n}  // namespace MNN::CUDA::inline opgen\n"
    assert ports["hip"].translate_source(source) == (
        "namespace MNN::HIP {\ninline namespace opgen {\nint a;\n}  // namespace opgen\n}  // namespace MNN::HIP\n"
    )


def join_lines(text):
    return text.replace("; ", "\n") + "\n"


# OPGEN_NVIDIA and OPGEN_TENSOR_CORES are 1 for cuda and 0 for musa. OPGEN_MASKED_SHUFFLES is 1 for both.
@pytest.mark.parametrize(
    ("source", "for_cuda", "for_musa"),
    [
        ("a; #if OPGEN_NVIDIA; b; #endif; c", "a; b; c", "a; c"),
        ("#if OPGEN_NVIDIA; a; #else; b; #endif", "a", "b"),
        ("#if OPGEN_NVIDIA; #if OPGEN_MASKED_SHUFFLES; a; #else; b; #endif; c; #else; d; #endif", "a; c", "d"),
        ("#if OPGEN_MASKED_SHUFFLES; #if OPGEN_NVIDIA; a; #else; b; #endif; c; #else; d; #endif", "a; c", "b; c"),
        (
            "#if OPGEN_NVIDIA; #ifdef X; a; #else; b; #endif; #else; c; #endif",
            "#ifdef X; a; #else; b; #endif",
            "c",
        ),
        (
            "#if X; #if OPGEN_TENSOR_CORES; a; #endif; #elif Y; b; #else; c; #endif",
            "#if X; a; #elif Y; b; #else; c; #endif",
            "#if X; #elif Y; b; #else; c; #endif",
        ),
        ("#if OPGEN_NVIDIA; a; #elif X; b; #else; c; #endif", "a", "#if X; b; #else; c; #endif"),
        ("#if OPGEN_NVIDIA; a; #elif OPGEN_MASKED_SHUFFLES; b; #else; c; #endif", "a", "b"),
        ("#if OPGEN_NVIDIA && X; a; #endif", "#if OPGEN_NVIDIA && X; a; #endif", "#if OPGEN_NVIDIA && X; a; #endif"),
        ("#if OPGEN_UNKNOWN; a; #endif", "#if OPGEN_UNKNOWN; a; #endif", "#if OPGEN_UNKNOWN; a; #endif"),
    ],
)
def test_capability_conditionals_are_resolved(ports, source, for_cuda, for_musa):
    assert ports["cuda"].translate_source(join_lines(source)) == join_lines(for_cuda)
    assert ports["musa"].translate_source(join_lines(source)) == join_lines(for_musa)


def test_the_last_directive_needs_no_newline(ports):
    assert ports["musa"].translate_source("a\n#if OPGEN_NVIDIA\nb\n#endif") == "a\n"
