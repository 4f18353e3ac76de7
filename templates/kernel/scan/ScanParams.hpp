// Parameters of the scan kernels. The input is [outerSize, length, innerSize]; a row runs along `length`.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// Loads in flight per thread, for vector and for scalar accesses. On an H100, 2 vectors or 32 scalars made no case more
// than 2% faster.
constexpr int kScanVectors = 4;
constexpr int kScanScalars = 16;

struct ScanParams {
    const void* input;
    const void* seeds;    // optional, shaped like the output; the first element of each row is its initial value
    const void* carries;  // optional; for each item, the total of the preceding chunks
    void* totals;         // optional; if set, the kernel writes each item's total here and writes no output
    void* output;
    uint32_t itemCount;  // [outerSize, chunks, innerSize], with one thread group per item
    uint32_t elementCount;
    uint32_t length;
    FastDivmod innerSize;
    FastDivmod chunks;
    uint32_t chunkLength;
    uint32_t groupBits;  // log2 of the group size, which is at most kSubgroupSize
    uint32_t exclusive;
    uint32_t reverse;
};

}  // namespace MNN::CUDA::inline opgen
