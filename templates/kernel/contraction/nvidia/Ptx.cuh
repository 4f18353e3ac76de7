// Wrappers for the tensor-core and asynchronous-copy instructions of sm_80 and later. All inline PTX is in this file.
#pragma once

#include "kernel/Device.cuh"

// Limits the kernel's registers so that `minBlocksPerSm` blocks fit on a multiprocessor.
#define OPGEN_OCCUPANCY_KERNEL(minBlocksPerSm) extern "C" __global__ __launch_bounds__(kBlockSize, minBlocksPerSm)

namespace MNN::CUDA::inline opgen {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr bool kHasTensorCores = false;
#else
constexpr bool kHasTensorCores = true;
#endif

// The host emulator defines these functions itself.
#ifndef OPGEN_EMULATED_PTX

OPGEN_DEVICE char* getDynamicSharedMemory() {
    extern __shared__ __align__(1024) char memory[];
    return memory;
}

OPGEN_DEVICE uint32_t getSharedAddress(const void* pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Asynchronously copies `bytes` bytes into a vector of shared memory, and zero-fills the rest of the vector.
OPGEN_DEVICE void cpAsync(char* target, const void* source, uint32_t bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(getSharedAddress(target)), "l"(source),
                 "r"(bytes));
}

// Equivalent to cpAsync with isValid ? 16 : 0 bytes, in fewer instructions.
OPGEN_DEVICE void cpAsyncVector(char* target, const void* source, bool isValid) {
    asm volatile(
        "{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(
            getSharedAddress(target)),
        "l"(source), "r"(static_cast<uint32_t>(isValid)));
}

OPGEN_DEVICE void prefetchL2(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

OPGEN_DEVICE void cpAsyncCommit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most the thread's `Pending` most recent commit groups are incomplete.
template <int Pending>
OPGEN_DEVICE void cpAsyncWait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements. Lane 8m + r supplies the address of row r of matrix m.
template <bool Transposed = false>
OPGEN_DEVICE void ldmatrix(uint32_t (&fragment)[4], const char* row) {
    if constexpr (Transposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                     : "r"(getSharedAddress(row)));
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                     : "r"(getSharedAddress(row)));
    }
}

// A warp-wide 16 x 8 MMA over two vectors of K. fp32 operands are truncated to TF32.
template <typename T>
OPGEN_DEVICE void mmaSync(float* accumulators, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define OPGEN_MMA(shape, type)                                                                       \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type                                      \
        ".f32 "                                                                                      \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                            \
        : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, float>) {
        OPGEN_MMA("m16n8k8", "tf32");
    } else if constexpr (std::is_same_v<T, __half>) {
        OPGEN_MMA("m16n8k16", "f16");
    } else {
        OPGEN_MMA("m16n8k16", "bf16");
    }
#undef OPGEN_MMA
}

#endif

// sm_90a has wgmma, with which a warpgroup (four warps) reads its operands directly from shared memory.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define OPGEN_HAS_WGMMA

// Describes a matrix with 128-byte rows and the 128-byte swizzle, whose groups of eight rows are 1024 bytes apart.
OPGEN_DEVICE uint64_t makeSmemDescriptor(uint32_t address) {
    return (address >> 4 | 1u << 16) | uint64_t{1024 >> 4 | 1u << 30} << 32;
}

// Makes this thread's shared-memory writes visible to wgmma.
OPGEN_DEVICE void fenceProxyAsync() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

OPGEN_DEVICE void wgmmaFence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

OPGEN_DEVICE void wgmmaCommit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
OPGEN_DEVICE void wgmmaWait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Prevents the compiler from moving an access to `accumulator` across this point.
OPGEN_DEVICE void fenceOperand(float& accumulator) {
    asm volatile("" : "+f"(accumulator)::"memory");
}

#define OPGEN_ACCUMULATORS(i)                                                                               \
    "+f"(accumulators[i]), "+f"(accumulators[i + 1]), "+f"(accumulators[i + 2]), "+f"(accumulators[i + 3]), \
        "+f"(accumulators[i + 4]), "+f"(accumulators[i + 5]), "+f"(accumulators[i + 6]), "+f"(accumulators[i + 7])

#define OPGEN_WGMMA(columns, operands, ...)                                                                        \
    if constexpr (std::is_same_v<T, float>) {                                                                      \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k8.f32.tf32.tf32 " operands ", 1, 1, 1;"        \
                     : __VA_ARGS__                                                                                 \
                     : "l"(a), "l"(b));                                                                            \
    } else if constexpr (std::is_same_v<T, __half>) {                                                              \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 " operands ", 1, 1, 1, 0, 0;"   \
                     : __VA_ARGS__                                                                                 \
                     : "l"(a), "l"(b));                                                                            \
    } else {                                                                                                       \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 " operands ", 1, 1, 1, 0, 0;" \
                     : __VA_ARGS__                                                                                 \
                     : "l"(a), "l"(b));                                                                            \
    }

#include "tables/Wgmma.inc"

#undef OPGEN_WGMMA
#undef OPGEN_ACCUMULATORS
#endif

}  // namespace MNN::CUDA::inline opgen
