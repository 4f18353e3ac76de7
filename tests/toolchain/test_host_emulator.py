"""Each of the host emulator's checks passes a correct kernel and fails an incorrect one."""

import struct

import numpy as np
import pytest

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_targets
from generator.model.kernel import TranslationUnit
from generator.runtime.runners.host import EmulatedDevice, HostRunner
from generator.support.errors import LaunchError
from generator.toolchain.build_cache import build_artifacts

THREADS, BLOCKS = 256, 3
KERNELS = {
    "order": "out[++out[0]] = blockIdx.x * 256 + t;",
    "explicit_width": "result = __shfl_xor_sync(~0u, t, 1, 32) + __shfl_xor_sync(~0u, t, 32, 32);",
    "whole_warp": "result = t; for (int d = 1; d < warpSize; d *= 2) result += __shfl_xor_sync(~0u, result, d);",
    "wide_shuffle": "result = __shfl_xor_sync(~0u, t, 32, 64);",
    "barrier": "__shared__ int s[256]; s[t] = t; __syncthreads(); result = s[t / 2];",
    "no_barrier": "__shared__ int s[256]; s[t] = t; result = s[t / 2];",
    "stale": "__shared__ int s[256]; result = s[t]; s[t] = t;",
    "returns_early": "if (t == 77) return; __syncthreads();",
    "two_barriers": "if (t < 128) __syncthreads(); else __syncthreads();",
    "partial_shuffle": "if (t != 5) result = __shfl_xor_sync(~0u, t, 1, 32);",
    "fits": "__shared__ int a[4][1024], b[2048]; __shared__ Pair<int, char> c[512]; a[0][t] = b[t] = c[t].first = 0;",
    "one_too_many": "__shared__ int a[7 << 10]; __shared__ char b; a[t] = b = 0;",
}
SOURCE = """
#include <cuda_runtime.h>
template <typename A, typename B> struct Pair {{ A first; B second; }};
{kernels}
extern "C" [[gnu::visibility("default")]] const char* opgen_launch(const char* name, unsigned blocks, unsigned shared,
                                                                   int* const* params, size_t) {{
    {launches}
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}}
"""


@pytest.fixture(scope="module")
def launch():
    """Runs a kernel on an emulated device, and returns its output. One library serves every device."""
    targets = {target.name: target for target in load_targets()}
    prologue = "(int* out) { const int t = threadIdx.x; int& result = out[blockIdx.x * 256 + t];"
    source = SOURCE.format(
        kernels="\n".join(f"void {name}{prologue} {body} }}" for name, body in KERNELS.items()),
        launches="\n".join(
            f'if (!std::strcmp(name, "{name}")) OPGEN_LAUNCH({name}, blocks, 256, shared, nullptr, *params);'
            for name in KERNELS
        ),
    )
    unit = TranslationUnit("Probes", ())
    tree = Renderer().render_with_harness(targets["cuda"], []) | {unit.source: source, "harness/ProbesModule.cpp": ""}
    (library,) = build_artifacts(HostRunner().adapt_sources(tree), [HostRunner().make_kernel_job(unit)])

    def launch_kernel(kernel, target="musa", dynamic=0, **device_options):
        out = np.zeros(BLOCKS * THREADS + 1, np.int32)
        launcher = HostRunner(emulated_device=EmulatedDevice(**device_options)).load_kernels(library, targets[target])
        launcher(kernel, BLOCKS, THREADS, dynamic, struct.pack("P", out.ctypes.data))
        return out[1:] if kernel == "order" else out[:-1]

    return launch_kernel


T = np.arange(BLOCKS * THREADS) % THREADS


@pytest.mark.parametrize("warp", [32, 64, 128])
def test_warps_run_contiguously_in_a_seeded_order(launch, warp):
    order = launch("order", warp=warp)
    assert sorted(order) == list(range(BLOCKS * THREADS))
    warps = order.reshape(-1, warp)
    assert (warps // warp == warps[:, :1] // warp).all()
    assert (np.diff(warps) < 0).any(axis=1).all()
    assert (order == launch("order", warp=warp)).all()
    first_threads = [launch("order", warp=warp, seed=seed)[0] for seed in range(40)]
    assert len({first // warp for first in first_threads}) > THREADS // warp


@pytest.mark.parametrize("warp", [32, 64, 128])
def test_only_a_shuffle_without_a_width_depends_on_the_warp(launch, warp):
    assert (launch("explicit_width", warp=warp) == (T ^ 1) + T).all()
    assert (launch("whole_warp", warp=warp) == T.reshape(-1, warp).sum(axis=1).repeat(warp)).all()


def test_a_shuffle_cannot_be_wider_than_the_warp(launch):
    assert (launch("wide_shuffle", warp=64) == T ^ 32).all()
    with pytest.raises(LaunchError, match="up to warpSize"):
        launch("wide_shuffle", warp=32)


@pytest.mark.parametrize("warp", [32, 64, 128])
def test_a_missing_barrier_is_detected_though_sequential_order_would_hide_it(launch, warp):
    assert (launch("barrier", warp=warp) == T // 2).all()
    assert (launch("no_barrier", warp=warp) != T // 2).any()


def test_shared_memory_is_poisoned_for_each_block(launch):
    assert (launch("stale") == -1).all()


@pytest.mark.parametrize("kernel", ["returns_early", "two_barriers", "partial_shuffle"])
def test_all_threads_must_reach_the_same_barrier(launch, kernel):
    with pytest.raises(LaunchError, match="only part of a block"):
        launch(kernel)
    assert (launch("barrier") == T // 2).all()


@pytest.mark.parametrize(
    ("kernel", "rejected", "allowed"),
    [
        ("one_too_many", {}, {"shared_kib": 29}),
        ("one_too_many", {"target": "cuda"}, {"target": "cuda", "dynamic": 16}),
        ("fits", {"shared_kib": 27}, {}),
        ("fits", {"dynamic": 16}, {"dynamic": 16, "target": "cuda"}),
        ("fits", {"dynamic": 200 << 10, "target": "cuda"}, {"dynamic": 199 << 10, "target": "cuda"}),
    ],
)
def test_shared_memory_is_limited_to_the_byte(launch, kernel, rejected, allowed):
    launch(kernel, **allowed)
    with pytest.raises(LaunchError, match="shared memory exceeds the device limit"):
        launch(kernel, **rejected)
