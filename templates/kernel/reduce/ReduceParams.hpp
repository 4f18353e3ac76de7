// Parameters of the reduction kernels. The input is [outerSize, length, innerSize], and `length` is reduced.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// Loads in flight per thread, for vector and for scalar accesses.
constexpr int kReduceVectors = 4;
constexpr int kReduceScalars = 8;

// The maximum size of a reducer's State.
constexpr int kReduceStateBytes = 8;

struct ReduceParams {
    const void* input;
    void* output;
    void* partials;      // optional; if set, [outputs, chunks] partial results are written here, and no output
    uint32_t itemCount;  // outputs, or packs of them
    uint32_t length;
    uint32_t innerSize;
    uint32_t validColumns;  // of `innerSize`; the remaining columns are padding
    FastDivmod innerItems;
    FastDivmod chunks;  // blocks per output, each reducing `chunkLength` elements
    uint32_t chunkLength;
    uint32_t groupBits;  // log2 of the threads per output within a block

    // The packs kernel views each 2^foldBits rows of the input as one aligned super-row, of which its `innerSize` is
    // the size. The merge kernel combines the rows of a super-row, and adds those that are in no whole super-row.
    uint32_t foldBits;
};

}  // namespace MNN::CUDA::inline opgen
