// Parameters of the attention kernels, which compute softmax(scale * Q K^T + masks) V for each batch index.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

constexpr int kAttentionQueries = 128;  // maximum queries per block
constexpr int kAttentionKeys = 64;      // keys per pipeline stage
constexpr int kAttentionScales = 3;
constexpr int kAttentionMasks = 2;
constexpr int kAttentionBatchAxes = 3;

// The row pitch in shared memory, in bytes. One vector of padding avoids bank conflicts.
template <int HeadDim>
constexpr int kAttentionPitch = 2 * HeadDim + kVectorBytes;

template <int HeadDim>
constexpr int kAttentionStages =
    (kAttentionSharedBytes[HeadDim > 64] / kAttentionPitch<HeadDim> - kAttentionQueries) / (2 * kAttentionKeys);

// A strided batch of matrices. The offset and pitches are in elements.
struct MatrixView {
    void* data;
    uint32_t offset;
    FastDivmod batchSizes[kAttentionBatchAxes - 1];  // innermost first
    uint32_t batchPitches[kAttentionBatchAxes];
    uint32_t rowPitch;
    uint32_t columnPitch;  // 1, except for a mask
};

struct AttentionParams {
    MatrixView queries;
    MatrixView keys;
    MatrixView values;
    MatrixView masks[kAttentionMasks];  // `data` may be null
    MatrixView output;
    const void* scales[kAttentionScales];  // scalars, or null
    uint32_t divisorMask;                  // bit i is set if the scores are divided by scales[i]
    uint32_t queryCount;
    uint32_t keyCount;
    uint32_t headDim;
    uint32_t valueHeadDim;
    uint32_t queriesPerBlock;
    FastDivmod queryTiles;
};

}  // namespace MNN::CUDA::inline opgen
