// Parameters of the normalisation kernels. A row is the `length` elements that are normalised together.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

constexpr uint32_t kBlockBits = ceilLog2(kBlockSize);

// Elements per thread, held in registers. The small size is preferred: on an H100, the large one was within 5% with
// vector accesses, and 67% slower on fp16 rows of length 197.
constexpr int kSmallFragmentSize = 16;
constexpr int kLargeFragmentSize = 32;

// Vectors per thread in the kernels that peel the unaligned head and tail of each row.
constexpr int kPeeledFragmentVectors = 4;

// A peeled row's vectors start at any index, so gamma and beta are stored once for each index modulo this count.
constexpr int kAffineShifts = kVectorBytes / sizeof(float);

// The partial statistics of a segment of a row.
struct RowStatistics {
    float reduced;
    float total;  // sum of Rule::measure, relative to the segment's own centre
    float count;
};

struct NormaliseParams {
    const void* input;
    const void* residual;  // optional; if set, input + residual is normalised, and also stored in `sum`
    void* sum;
    void* output;
    const float* gain;  // gamma and beta: both set or both null
    const float* bias;
    uint32_t affinePitch;            // element i of shift s of `gain` and `bias` is at s * affinePitch + i - s
    RowStatistics* chunkStatistics;  // [rowCount, chunks]
    float epsilon;
    uint32_t isCentred;

    uint32_t rowCount;
    uint32_t length;
    uint32_t storedLength;    // including the padding, which is set to zero
    FastDivmod innerSize;     // stride between a row's elements, and so the number of interleaved rows
    FastDivmod channelPitch;  // of every `channelPitch` interleaved rows, the first `channels` are not padding
    uint32_t channels;
    uint32_t isPadded;

    uint32_t groupBits;  // log2 of the threads per row, which are 2^strideBits apart
    uint32_t strideBits;

    // For rows split between blocks: one launch computes each chunk's statistics, and the next writes the output.
    FastDivmod chunks;
    uint32_t chunkTiles;
    uint32_t mergeBits;  // log2 of the threads that merge a row's statistics, at most `groupBits`
    uint32_t isOutputPass;
};

}  // namespace MNN::CUDA::inline opgen
