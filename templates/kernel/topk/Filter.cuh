// Shortens a row before it is sorted. A thread group holds a tile in registers, and bisects for a threshold that
// selects between k and `tileQuota` keys. That slack ends the search after a few iterations.
#pragma once

#include "kernel/topk/Keys.cuh"

namespace MNN::CUDA::inline opgen {

struct KeyRange {
    RankKey low;
    RankKey high;

    OPGEN_DEVICE static KeyRange combine(const KeyRange& a, const KeyRange& b) {
        return {a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
    }
};

// Returns the sum of `count` over the group's lower-ranked threads. The group is one subgroup or the whole block.
OPGEN_DEVICE uint32_t computeExclusiveSum(uint32_t count, uint32_t groupSize) {
    __shared__ uint32_t subgroupTotals[kBlockSize / kSubgroupSize];
    Prefix<uint32_t> prefix = groupExclusiveScan(count, 0u, kSubgroupSize, Plus());
    if (groupSize > kSubgroupSize) {
        if (threadIdx.x % kSubgroupSize == 0) {
            subgroupTotals[threadIdx.x / kSubgroupSize] = prefix.total;
        }
        __syncthreads();
        for (uint32_t subgroup = 0; subgroup < threadIdx.x / kSubgroupSize; ++subgroup) {
            prefix.before += subgroupTotals[subgroup];
        }
    }
    return prefix.before;
}

template <typename Rule>
OPGEN_DEVICE void filterKeys(const TopkParams& params) {
    const uint32_t groupSize = 1u << params.tileBits;
    const uint32_t threadRank = threadIdx.x & (groupSize - 1);
    const uint32_t item = blockIdx.x * (kBlockSize >> params.tileBits) + (threadIdx.x >> params.tileBits);
    uint32_t row = item;
    const uint32_t first = divmod(row, params.tiles) * groupSize * kFilterKeys + threadRank;
    if (row >= params.rowCount) {
        return;
    }
    RankKey keys[kFilterKeys];
    loadKeys<Rule>(params, keys, [&](int i) { return uint2{row, first + i * groupSize}; });

    RankKey best = keys[0];
#pragma unroll
    for (const RankKey key : keys) {
        best = key < best ? key : best;
    }
    // Every thread has a key up to the maximum of the per-thread minima, so that selects at least groupSize keys.
    KeyRange range = groupAllReduce(KeyRange{best, best}, params.tileBits, 0, Combining<KeyRange>());
    range.high = params.k <= groupSize && range.high != kSentinelKey ? range.high : kSentinelKey - 1;

    RankKey threshold = range.high;
    uint32_t localCount;
    uint32_t totalCount;
    while (true) {
        localCount = 0;
#pragma unroll
        for (const RankKey key : keys) {
            localCount += key <= threshold;
        }
        totalCount = groupAllReduce(localCount, params.tileBits, 0, Plus());
        if (totalCount <= params.tileQuota && (totalCount >= params.k || threshold == range.high)) {
            break;
        }
        range = totalCount < params.k ? KeyRange{threshold + 1, range.high} : KeyRange{range.low, threshold};
        threshold = range.low + (range.high - range.low) / 2;
    }

    RankKey* output = params.nextKeys + item * params.tileQuota;
    uint32_t slot = computeExclusiveSum(localCount, groupSize);
#pragma unroll
    for (const RankKey key : keys) {
        if (key <= threshold) {
            output[slot++] = key;
        }
    }
    for (slot = totalCount + threadRank; slot < params.tileQuota; slot += groupSize) {
        output[slot] = kSentinelKey;
    }
}

}  // namespace MNN::CUDA::inline opgen
