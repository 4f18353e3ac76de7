// Definitions shared by planners and kernels. Plain C++, with no vendor or MNN header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tables/Config.hpp"

namespace MNN::CUDA::inline opgen {

// Threads per block of every kernel, a multiple of every vendor's warp size. Grids are one-dimensional.
constexpr int kBlockSize = 256;

// The size of the widest load or store. Every buffer must be aligned to it.
constexpr int kVectorBytes = 16;

constexpr int kMaxRank = 9;

// Replaces division by a multiplication and a shift. Exact for dividends below 2^31.
struct FastDivmod {
    uint32_t value;
    uint32_t magic;
    uint32_t shift;
};

constexpr uint32_t ceilLog2(int64_t value) {
    uint32_t exponent = 0;
    while ((int64_t{1} << exponent) < value) {
        ++exponent;
    }
    return exponent;
}

inline FastDivmod makeFastDivmod(int64_t value) {
    const uint32_t shift = ceilLog2(value);
    const uint64_t magic = (static_cast<uint64_t>((int64_t{1} << shift) - value) << 32) / value + 1;
    return {static_cast<uint32_t>(value), static_cast<uint32_t>(magic), shift};
}

// A kernel's handle in the vendor's runtime.
struct KernelFunction {
    const void* address;
    bool allowsDependentLaunch;  // it calls waitForGridDependency, so it supports programmatic dependent launch
};

// An entry of a kernel table. The table ends with an entry whose `name` is null.
struct KernelEntry {
    const char* name;
    size_t paramBytes;
    // Returns null, or the message of an error that the runtime does not record as its last error.
    const char* (*launch)(const void* params, unsigned blockCount, unsigned sharedBytes, void* stream);
    // Sets the kernel's attributes on the current device. Null for a library call.
    KernelFunction (*prepare)(unsigned sharedBytes) = nullptr;
};

}  // namespace MNN::CUDA::inline opgen
