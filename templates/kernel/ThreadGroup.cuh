// Reductions and scans over a thread group: a power-of-two number of threads within a block. The order of operations is
// fixed, so results are bitwise reproducible.
#pragma once

#include "kernel/Device.cuh"

namespace MNN::CUDA::inline opgen {

template <typename T>
OPGEN_DEVICE T shuffleXorWords(const T& value, uint32_t laneMask) {
    auto words = bitCast<Pack<uint32_t, sizeof(T) / sizeof(uint32_t)>>(value);
#pragma unroll
    for (uint32_t& word : words.lane) {
        word = shuffleXor(word, laneMask);
    }
    return bitCast<T>(words);
}

// Returns the reduction to every thread of a group of 2^log2Size threads that are 2^log2Stride apart. All threads of a
// subgroup must call this, and all threads of the block if the group spans several subgroups.
template <typename T, typename Combine>
OPGEN_DEVICE T groupAllReduce(T value, uint32_t log2Size, uint32_t log2Stride, Combine combine) {
    __shared__ T shared[kBlockSize];
    const uint32_t span = 1u << (log2Size + log2Stride);
#pragma unroll
    for (uint32_t mask = 1; mask < kSubgroupSize; mask *= 2) {
        if (mask & (span - (1u << log2Stride))) {
            value = combine(value, shuffleXorWords(value, mask));
        }
    }
    const uint32_t stride = 1u << log2Stride > kSubgroupSize ? 1u << log2Stride : kSubgroupSize;
    if (stride < span) {
        shared[threadIdx.x] = value;
        __syncthreads();
        const uint32_t firstThread = threadIdx.x & ~(span - stride);
        value = shared[firstThread];
#pragma unroll 1
        for (uint32_t offset = stride; offset < span; offset += stride) {
            value = combine(value, shared[firstThread + offset]);
        }
        __syncthreads();
    }
    return value;
}

template <typename T>
struct Prefix {
    T before;  // the exclusive prefix, over the threads of lower rank
    T total;
};

// The group is `groupSize` consecutive threads within one subgroup.
template <typename T, typename Combine>
OPGEN_DEVICE Prefix<T> groupExclusiveScan(T value, T identity, uint32_t groupSize, Combine combine) {
    Prefix<T> prefix = {identity, value};
#pragma unroll
    for (uint32_t distance = 1; distance < kSubgroupSize; distance *= 2) {
        if (distance < groupSize) {
            const T other = shuffleXorWords(prefix.total, distance);
            prefix.before = threadIdx.x & distance ? combine(other, prefix.before) : prefix.before;
            prefix.total = combine(prefix.total, other);
        }
    }
    return prefix;
}

struct Plus {
    template <typename T>
    OPGEN_DEVICE T operator()(T a, T b) const {
        return a + b;
    }
};

// Rule::combine as a function object.
template <typename Rule>
struct Combining {
    template <typename T>
    OPGEN_DEVICE T operator()(const T& a, const T& b) const {
        return Rule::combine(a, b);
    }
};

}  // namespace MNN::CUDA::inline opgen
