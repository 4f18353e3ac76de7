// The direct strided copy, and the index arithmetic that the other copies share with it.
#pragma once

#include "kernel/Device.cuh"
#include "kernel/copy/CopyParams.hpp"

namespace MNN::CUDA::inline opgen {

struct CopyOffsets {
    uint32_t source;
    uint32_t target;
};

// Decomposes each flat `index` over `axes`, and adds the resulting offsets to `offsets`.
template <int Count>
OPGEN_DEVICE void addOffsets(CopyOffsets (&offsets)[Count], uint32_t (&index)[Count], const CopyAxis* axes, int rank) {
#pragma unroll 1
    for (int axis = 0; axis < rank; ++axis) {
#pragma unroll
        for (int k = 0; k < Count; ++k) {
            const uint32_t coordinate = divmod(index[k], axes[axis].size);
            offsets[k].source += coordinate * axes[axis].sourceStride;
            offsets[k].target += coordinate * axes[axis].targetStride;
        }
    }
}

OPGEN_DEVICE CopyOffsets getCopyOffsets(CopyOffsets base, uint32_t index, const CopyAxis* axes, int rank) {
    CopyOffsets offsets[] = {base};
    uint32_t indices[] = {index};
    addOffsets(offsets, indices, axes, rank);
    return offsets[0];
}

// The items of one copy that this thread processes: [begin, end) with stride kBlockSize.
struct CopyWorkRange {
    uint32_t copyIndex;
    uint32_t begin;
    uint32_t end;
};

template <typename Batch>
OPGEN_DEVICE CopyWorkRange getCopyWorkRange(const Batch& batch) {
    uint32_t block = blockIdx.x;
    const uint32_t copyIndex = Batch::kMaxCopies == 1 ? 0 : divmod(block, batch.copyCount);
    const uint32_t chunk = batch.copies[copyIndex].itemsPerBlock;
    return {copyIndex, block * chunk + threadIdx.x, atMost((block + 1) * chunk, batch.copies[copyIndex].itemCount)};
}

// Supports any strides, with one word per access. Converts if Source and Target are different float types.
template <typename Source, typename Target, typename Batch>
OPGEN_DEVICE void copyDirect(const Batch& batch) {
    constexpr int kWords = kDirectWordsPerThread<sizeof(Target)>;
    const CopyWorkRange range = getCopyWorkRange(batch);
    if (range.begin >= range.end) {
        return;
    }
    const CopyDescriptor& copy = batch.copies[range.copyIndex];
    uint32_t index[kWords];
    CopyOffsets offsets[kWords];
#pragma unroll
    for (int k = 0; k < kWords; ++k) {
        index[k] = range.begin + k * kBlockSize;
        offsets[k] = {copy.buffers.sourceOffset, copy.buffers.targetOffset};
    }
    addOffsets(offsets, index, batch.axes + copy.firstAxis, copy.rank);

    const Source* source = static_cast<const Source*>(copy.buffers.source);
    Target* target = static_cast<Target*>(copy.buffers.target);
    Source words[kWords] = {};
#pragma unroll
    for (int k = 0; k < kWords; ++k) {
        if (source != nullptr && range.begin + k * kBlockSize < range.end) {
            words[k] = source[offsets[k].source];
        }
    }
#pragma unroll
    for (int k = 0; k < kWords; ++k) {
        if (range.begin + k * kBlockSize < range.end) {
            if constexpr (std::is_same_v<Source, Target>) {
                target[offsets[k].target] = words[k];
            } else {
                target[offsets[k].target] = narrow<Target>(saturateTo<Target>(widen(words[k])));
            }
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
