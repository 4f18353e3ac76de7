// Conversion between a top-k op's tensors and its sort keys.
#pragma once

#include "kernel/ThreadGroup.cuh"
#include "kernel/topk/TopkParams.hpp"

namespace MNN::CUDA::inline opgen {

// Fills unused slots, and sorts last.
constexpr RankKey kSentinelKey = ~RankKey{0};

// Maps a value to an unsigned integer of the same order. -0 equals +0, and every NaN is the largest value.
OPGEN_DEVICE uint32_t toOrderedBits(float value) {
    const int32_t bits = bitCast<int32_t>(value + 0.0f);
    return value != value ? ~0u : static_cast<uint32_t>(bits ^ (bits >> 31 | INT32_MIN));
}

OPGEN_DEVICE uint32_t toOrderedBits(int32_t value) {
    return static_cast<uint32_t>(value ^ INT32_MIN);
}

// Loads keys[i] from getCoord(i), a (row, position) pair that may be out of bounds.
template <typename Rule, int Count, typename GetCoord>
OPGEN_DEVICE void loadKeys(const TopkParams& params, RankKey (&keys)[Count], GetCoord getCoord) {
    using T = typename Rule::Element;
    const auto isValid = [&](int i) { return getCoord(i).x < params.rowCount && getCoord(i).y < params.keyCount; };
    const auto getOffset = [&](int i) { return getCoord(i).x * params.keyCount + getCoord(i).y; };
    if (params.keys != nullptr) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            keys[i] = isValid(i) ? params.keys[getOffset(i)] : kSentinelKey;
        }
        return;
    }
    T values[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        values[i] = isValid(i) ? static_cast<const T*>(params.input)[getOffset(i)] : T{};
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        const uint32_t order = toOrderedBits(Rule::order(widen(values[i]))) ^ (params.largest ? ~0u : 0u);
        keys[i] = isValid(i) ? RankKey{order} << 32 | getCoord(i).y : kSentinelKey;
    }
}

// Stores a sorted key for the next launch, or as a result. Values are copied bitwise from the input.
template <typename Rule>
OPGEN_DEVICE void storeKey(const TopkParams& params, uint32_t row, uint32_t position, RankKey key) {
    using T = typename Rule::Element;
    using Index = typename Rule::Index;
    if (params.nextKeys != nullptr) {
        params.nextKeys[row * params.keyCount + position] = key;
        return;
    }
    const auto index = static_cast<int32_t>(key);
    const T value = static_cast<const T*>(params.input)[row * params.length + index];
    const bool isDropped = static_cast<float>(widen(value)) < params.minValue;
    const uint32_t offset = row * params.pitch + position;
    static_cast<Index*>(params.indices)[offset] = narrow<Index>(static_cast<Wide<Index>>(isDropped ? 0 : index));
    if (params.values != nullptr) {
        static_cast<T*>(params.values)[params.valueOffset + offset] = isDropped ? T{} : value;
    }
}

}  // namespace MNN::CUDA::inline opgen
