// Merge sort of keys: tiles are sorted in shared memory, then pairs of runs are merged across blocks. Only the first k
// keys of each run are kept.
#pragma once

#include "kernel/topk/Keys.cuh"

namespace MNN::CUDA::inline opgen {

// One padding slot after each thread's keys avoids bank conflicts.
struct SharedKeys {
    RankKey keys[kSortTile + kBlockSize + 1];

    OPGEN_DEVICE RankKey& operator[](uint32_t index) {
        return keys[index + index / kSortKeys];
    }

    // Replaces this thread's keys, after all threads have finished reading.
    OPGEN_DEVICE void replace(const RankKey (&threadKeys)[kSortKeys]) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kSortKeys; ++i) {
            (*this)[threadIdx.x * kSortKeys + i] = threadKeys[i];
        }
        __syncthreads();
    }
};

// Merge path: merges [begin, middle) and [middle, end), and returns kSortKeys keys from index `diagonal` on.
OPGEN_DEVICE void mergeShared(SharedKeys& shared, uint32_t begin, uint32_t middle, uint32_t end, uint32_t diagonal,
                              RankKey (&merged)[kSortKeys]) {
    uint32_t low = diagonal - atMost(diagonal, end - middle);
    uint32_t high = atMost(diagonal, middle - begin);
    while (low < high) {
        const uint32_t probe = (low + high) / 2;
        const bool isLeft = shared[begin + probe] <= shared[middle + diagonal - 1 - probe];
        low = isLeft ? probe + 1 : low;
        high = isLeft ? high : probe;
    }
    uint32_t left = begin + low;
    uint32_t right = middle + diagonal - low;
    RankKey a = left < middle ? shared[left] : kSentinelKey;
    RankKey b = right < end ? shared[right] : kSentinelKey;
#pragma unroll
    for (RankKey& key : merged) {
        const bool takesLeft = a <= b;
        key = takesLeft ? a : b;
        left += takesLeft;
        right += !takesLeft;
        const uint32_t next = takesLeft ? left : right;
        const RankKey nextKey = next < (takesLeft ? middle : end) ? shared[next] : kSentinelKey;
        a = takesLeft ? nextKey : a;
        b = takesLeft ? b : nextKey;
    }
}

// A block sorts one tile of a long row, or many short rows.
template <typename Rule>
OPGEN_DEVICE void sortTiles(const TopkParams& params) {
    __shared__ SharedKeys shared;
    const uint32_t tileSize = 1u << params.tileBits;
    const auto getCoord = [&](int i) {
        const uint32_t slot = i * kBlockSize + threadIdx.x;
        uint32_t row = blockIdx.x * (kSortTile >> params.tileBits) + (slot >> params.tileBits);
        const uint32_t position = divmod(row, params.tiles) * tileSize + (slot & (tileSize - 1));
        return uint2{row, position};
    };
    RankKey keys[kSortKeys];
    loadKeys<Rule>(params, keys, getCoord);
#pragma unroll
    for (int i = 0; i < kSortKeys; ++i) {
        shared[i * kBlockSize + threadIdx.x] = keys[i];
    }
    __syncthreads();

    const uint32_t first = threadIdx.x * kSortKeys;
#pragma unroll
    for (int i = 0; i < kSortKeys; ++i) {
        keys[i] = shared[first + i];
    }
#pragma unroll
    for (int pass = 0; pass < kSortKeys; ++pass) {
#pragma unroll
        for (int i = pass % 2; i + 1 < kSortKeys; i += 2) {
            const RankKey a = keys[i];
            const RankKey b = keys[i + 1];
            keys[i] = a < b ? a : b;
            keys[i + 1] = a < b ? b : a;
        }
    }
    shared.replace(keys);
    for (uint32_t runLength = kSortKeys; runLength < tileSize; runLength *= 2) {
        const uint32_t begin = first & ~(2 * runLength - 1);
        mergeShared(shared, begin, begin + runLength, begin + 2 * runLength, first - begin, keys);
        shared.replace(keys);
    }

#pragma unroll
    for (int i = 0; i < kSortKeys; ++i) {
        const uint2 coord = getCoord(i);
        if (coord.x < params.rowCount && coord.y < params.keyCount && (coord.y & (tileSize - 1)) < params.k) {
            storeKey<Rule>(params, coord.x, coord.y, shared[i * kBlockSize + threadIdx.x]);
        }
    }
}

// Returns how many of the first `diagonal` merged keys come from `left`. A subgroup probes 32 indices at once.
OPGEN_DEVICE uint32_t searchMergePath(const RankKey* left, uint32_t leftCount, const RankKey* right,
                                      uint32_t rightCount, uint32_t diagonal) {
    uint32_t low = diagonal - atMost(diagonal, rightCount);
    uint32_t high = atMost(diagonal, leftCount);
    while (low < high) {
        const uint32_t step = (high - low + kSubgroupSize - 1) / kSubgroupSize;
        const uint32_t probe = low + (threadIdx.x % kSubgroupSize + 1) * step - 1;
        const uint32_t isLeft = probe < high && left[probe] <= right[diagonal - 1 - probe];
        low += groupExclusiveScan(isLeft, 0u, kSubgroupSize, Plus()).total * step;
        high = atMost(high, low + step - 1);
    }
    return low;
}

// A block produces one tile of the merge of two adjacent runs.
template <typename Rule>
OPGEN_DEVICE void mergeRuns(const TopkParams& params) {
    __shared__ SharedKeys shared;
    __shared__ uint32_t splits[2];
    const uint32_t runLength = 1u << params.tileBits;
    uint32_t row = blockIdx.x;
    const uint32_t position = divmod(row, params.tiles) * kSortTile;
    const uint32_t diagonal = position & (2 * runLength - 1);
    const uint32_t remaining = params.keyCount - (position - diagonal);
    const uint32_t leftCount = atMost(atMost(remaining, runLength), params.k);
    const uint32_t rightCount = atMost(atMost(remaining - atMost(remaining, runLength), runLength), params.k);
    const uint32_t total = atMost(leftCount + rightCount, params.k);
    if (diagonal >= total) {
        return;
    }
    const uint32_t count = atMost(total - diagonal, kSortTile);
    const RankKey* left = params.keys + (row * params.keyCount + position - diagonal);
    const RankKey* right = left + atMost(remaining, runLength);
    if (const uint32_t side = threadIdx.x / kSubgroupSize; side < 2) {
        const uint32_t split = searchMergePath(left, leftCount, right, rightCount, diagonal + side * count);
        if (threadIdx.x % kSubgroupSize == 0) {
            splits[side] = split;
        }
    }
    __syncthreads();

    const uint32_t middle = splits[1] - splits[0];
    RankKey keys[kSortKeys];
#pragma unroll
    for (int i = 0; i < kSortKeys; ++i) {
        const uint32_t slot = i * kBlockSize + threadIdx.x;
        const RankKey* source =
            slot < middle ? left + (splits[0] + slot) : right + (diagonal - splits[0] + atMost(slot, count) - middle);
        keys[i] = slot < count ? *source : kSentinelKey;
    }
#pragma unroll
    for (int i = 0; i < kSortKeys; ++i) {
        shared[i * kBlockSize + threadIdx.x] = keys[i];
    }
    __syncthreads();
    mergeShared(shared, 0, middle, kSortTile, threadIdx.x * kSortKeys, keys);
    shared.replace(keys);
#pragma unroll
    for (int i = 0; i < kSortKeys; ++i) {
        if (const uint32_t slot = i * kBlockSize + threadIdx.x; slot < count) {
            storeKey<Rule>(params, row, position + slot, shared[slot]);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
