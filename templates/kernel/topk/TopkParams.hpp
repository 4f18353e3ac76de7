// Parameters of the top-k kernels. A key has a value's sort order in its high half and its index in the low half, so
// the keys of a row are distinct, the best is the smallest, and ties go to the lower index.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

using RankKey = uint64_t;

// Keys per thread in the filter and in the sort, and keys per block in the sort.
constexpr int kFilterKeys = 16;
constexpr int kSortKeys = 8;
constexpr int kSortTile = kSortKeys * kBlockSize;

struct TopkParams {
    const void* input;  // [rowCount, length]
    uint32_t rowCount;
    uint32_t length;
    uint32_t k;
    uint32_t largest;

    const RankKey* keys;  // [rowCount, keyCount], or null to compute them from the input
    uint32_t keyCount;
    RankKey* nextKeys;   // input of the next launch, or null to write the results
    FastDivmod tiles;    // per row
    uint32_t tileBits;   // log2 of the group size (filter), the tile size (sort) or the sorted run length (merge)
    uint32_t tileQuota;  // keys that the filter outputs per tile; they include the tile's best k

    void* values;  // optional; `values` and `indices` are [rowCount, pitch]
    void* indices;
    uint32_t pitch;
    uint32_t valueOffset;  // column of the first value
    float minValue;        // results with a lower value are set to zero
};

}  // namespace MNN::CUDA::inline opgen
