// Types and primitives shared by all kernels. Vendor-specific intrinsics are wrapped here.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <type_traits>

#include "kernel/Launch.hpp"

#define OPGEN_DEVICE __device__ __forceinline__
#define OPGEN_KERNEL extern "C" __global__ __launch_bounds__(kBlockSize)

// The host emulator, which has no <<<>>> syntax, defines these macros itself.
#ifndef OPGEN_LAUNCH
#define OPGEN_LAUNCH(entry, blocks, threads, shared, stream, params) entry<<<blocks, threads, shared, stream>>>(params)
#define OPGEN_FUNCTION_ADDRESS(entry) reinterpret_cast<const void*>(entry)
#endif

namespace MNN::CUDA::inline opgen {

#if OPGEN_NVIDIA
// Programmatic dependent launch (sm_90 and later): a kernel may start while its predecessor runs, so it must call this
// before it accesses memory that the predecessor uses. On an H100 that saves 1 to 2 us per launch, and triggering the
// next launch immediately saves another 0.5 to 1 us.
OPGEN_DEVICE void waitForGridDependency() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// Code compiled for an older architecture does not wait, even on sm_90. All kernels share one architecture list.
inline bool hasDependentLaunch([[maybe_unused]] const void* function) {
#if CUDART_VERSION >= 12000
    thread_local int queriedDevice = -1;
    thread_local bool isSupported = false;
    if (int device = 0; cudaGetDevice(&device) == cudaSuccess && device != queriedDevice) {
        cudaFuncAttributes attributes{};
        isSupported = cudaFuncGetAttributes(&attributes, function) == cudaSuccess && attributes.ptxVersion >= 90;
        queriedDevice = device;
    }
    return isSupported;
#else
    return false;
#endif
}

#endif
template <typename Params, void (*Entry)(Params)>
KernelFunction prepareKernel([[maybe_unused]] unsigned sharedBytes) {
    const void* const function = OPGEN_FUNCTION_ADDRESS(Entry);
#if OPGEN_TENSOR_CORES
    if (sharedBytes > 0) {
        // More than 48 KiB needs an opt-in. Host threads race to set it, so all request the device maximum.
        int device = 0;
        int maxSharedBytes = 0;
        cudaGetDevice(&device);
        cudaDeviceGetAttribute(&maxSharedBytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
        cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, maxSharedBytes);
    }
#endif
#if OPGEN_NVIDIA
    return {function, hasDependentLaunch(function)};
#else
    return {function, false};
#endif
}

template <typename Params, void (*Entry)(Params)>
const char* launchKernel(const void* params, unsigned blockCount, unsigned sharedBytes, void* stream) {
#if OPGEN_NVIDIA
    [[maybe_unused]] const KernelFunction function = prepareKernel<Params, Entry>(sharedBytes);
#if CUDART_VERSION >= 12000
    if (function.allowsDependentLaunch) {
        cudaLaunchAttribute attribute = {};
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attribute.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config = {
            dim3(blockCount), dim3(kBlockSize), sharedBytes, static_cast<cudaStream_t>(stream), &attribute, 1};
        cudaLaunchKernelEx(&config, Entry, *static_cast<const Params*>(params));
        return nullptr;
    }
#endif
#endif
    OPGEN_LAUNCH(Entry, blockCount, kBlockSize, sharedBytes, static_cast<cudaStream_t>(stream),
                 *static_cast<const Params*>(params));
    return nullptr;
}

template <typename Params, void (*Entry)(Params)>
constexpr KernelEntry makeKernelEntry(const char* name) {
    return {name, sizeof(Params), launchKernel<Params, Entry>, prepareKernel<Params, Entry>};
}

template <typename To, typename From>
OPGEN_DEVICE To bitCast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
    return to;
}

// A storage-only type. Its conversions are done in software, because older GPUs have no bf16 instructions.
struct BFloat16 {
    uint16_t bits;
};

// Converts to the compute type: fp32 for every float type. Integers are never converted to float.
OPGEN_DEVICE float widen(float value) {
    return value;
}

OPGEN_DEVICE float widen(__half value) {
    return __half2float(value);
}

OPGEN_DEVICE float widen(BFloat16 value) {
    return bitCast<float>(static_cast<uint32_t>(value.bits) << 16);
}

template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
OPGEN_DEVICE auto widen(T value) {
    return +value;
}

// The compute type of the storage type T.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>,
                                std::conditional_t<std::is_same_v<T, uint32_t>, uint32_t, int32_t>, float>;

// Rounds to nearest, ties to even.
template <typename T>
OPGEN_DEVICE T narrow(Wide<T> value) {
    if constexpr (std::is_same_v<T, __half>) {
        return __float2half_rn(value);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
        const uint32_t bits = bitCast<uint32_t>(value);
        const uint32_t rounded = value != value ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u);
        return {static_cast<uint16_t>(rounded >> 16)};
    } else {
        return static_cast<T>(value);
    }
}

// The largest finite value of a float storage type.
template <typename T>
constexpr float kMaxFinite = std::is_same_v<T, __half>     ? 0x1.ffcp15f
                             : std::is_same_v<T, BFloat16> ? 0x1.fep127f
                                                           : 0x1.fffffep127f;

template <typename T>
constexpr float kMinSubnormal = std::is_same_v<T, __half>     ? 0x1p-24f
                                : std::is_same_v<T, BFloat16> ? 0x1p-133f
                                                              : 0x1p-149f;

// Keeps a finite value finite in T, and a nonzero one nonzero. Models multiply masks by -3.4e38 and
// add 1e-12 to divisors, and both 0 * -inf and 0 / 0 are NaN.
template <typename T>
OPGEN_DEVICE float saturateTo(float value) {
    const float magnitude = fabsf(value);
    const bool isClamped = magnitude > 0 && magnitude <= kMaxFinite<float>;
    return isClamped ? copysignf(fminf(fmaxf(magnitude, kMinSubnormal<T>), kMaxFinite<T>), value) : value;
}

// The unsigned type that loads or stores `Bytes` bytes in one instruction.
template <int Bytes>
using Word = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<Bytes == 2, uint16_t,
                       std::conditional_t<Bytes == 4, uint32_t, std::conditional_t<Bytes == 8, uint2, uint4>>>>;

// Contiguous elements for vectorised loads and stores. Their address must be aligned to min(kBytes, kVectorBytes).
template <typename T, int Lanes>
struct Pack {
    static constexpr int kBytes = sizeof(T) * Lanes;
    static constexpr int kWordBytes = kBytes < kVectorBytes ? kBytes : kVectorBytes;
    static constexpr int kWords = kBytes / kWordBytes;

    T lane[Lanes];

    OPGEN_DEVICE T& operator[](int index) {
        return lane[index];
    }

    OPGEN_DEVICE const T& operator[](int index) const {
        return lane[index];
    }

    OPGEN_DEVICE static Pack filled(T value) {
        Pack pack;
#pragma unroll
        for (T& element : pack.lane) {
            element = value;
        }
        return pack;
    }

    OPGEN_DEVICE static Pack load(const T* address) {
        Word<kWordBytes> words[kWords];
#pragma unroll
        for (int i = 0; i < kWords; ++i) {
            words[i] = reinterpret_cast<const Word<kWordBytes>*>(address)[i];
        }
        return bitCast<Pack>(words);
    }

    OPGEN_DEVICE void store(T* address) const {
        const auto words = bitCast<Pack<Word<kWordBytes>, kWords>>(*this);
#pragma unroll
        for (int i = 0; i < kWords; ++i) {
            reinterpret_cast<Word<kWordBytes>*>(address)[i] = words.lane[i];
        }
    }
};

template <typename T>
constexpr int kVectorLanes = kVectorBytes / sizeof(T);

template <typename T, int Lanes>
OPGEN_DEVICE Pack<Wide<T>, Lanes> widened(const Pack<T, Lanes>& pack) {
    Pack<Wide<T>, Lanes> result;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        result[lane] = widen(pack[lane]);
    }
    return result;
}

template <typename T, int Lanes>
OPGEN_DEVICE Pack<T, Lanes> narrowed(const Pack<Wide<T>, Lanes>& pack) {
    Pack<T, Lanes> result;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        result[lane] = narrow<T>(pack[lane]);
    }
    return result;
}

// Zeroes the lanes in a row's padding, at or beyond `columnCount`. Lane 0 is at `column`.
template <typename T, int Lanes>
OPGEN_DEVICE void clearPadding(Pack<T, Lanes>& pack, uint32_t column, uint32_t columnCount) {
    if (column + Lanes > columnCount) {
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
            pack[lane] = column + lane < columnCount ? pack[lane] : T{};
        }
    }
}

// Returns index % divisor, the innermost coordinate of a linear index, and sets `index` to index / divisor.
OPGEN_DEVICE uint32_t divmod(uint32_t& index, const FastDivmod& divisor) {
    const uint32_t quotient = (__umulhi(index, divisor.magic) + index) >> divisor.shift;
    const uint32_t remainder = index - quotient * divisor.value;
    index = quotient;
    return remainder;
}

OPGEN_DEVICE uint32_t atMost(uint32_t value, uint32_t limit) {
    return value < limit ? value : limit;
}

// Propagates NaN.
OPGEN_DEVICE float clampValue(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

OPGEN_DEVICE int clamped(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

// The shuffle width, whatever the device's warp size. All 32 threads of a subgroup must execute a shuffle.
constexpr int kSubgroupSize = 32;

template <typename T>
OPGEN_DEVICE T shuffleXor(T value, int laneMask) {
#if OPGEN_MASKED_SHUFFLES
    return __shfl_xor_sync(0xffffffffu, value, laneMask, kSubgroupSize);
#else
    return __shfl_xor(value, laneMask, kSubgroupSize);
#endif
}

}  // namespace MNN::CUDA::inline opgen
