// The copy that assembles short rows from unaligned or interleaved columns of several sources.
#pragma once

#include "kernel/copy/CopyLinear.cuh"

namespace MNN::CUDA::inline opgen {

// Loads the columns of a tile with scalar loads in source order, and stores them in `tile` in target order.
template <typename T>
OPGEN_DEVICE void loadColumns(const ColumnCopyParams& params, uint32_t firstRow, uint32_t rowCount, T* tile) {
    constexpr int kSteps = kColumnSteps<sizeof(T)>;
    uint32_t copyIndex = 0;
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < params.rowLength * params.rowGroups; item += kBlockSize) {
#pragma unroll 1
        while (copyIndex + 1 < params.copyCount.value && item >= params.copies[copyIndex + 1].firstItem) {
            ++copyIndex;
        }
        const ColumnCopyDescriptor& copy = params.copies[copyIndex];
        CopyOffsets column[] = {{copy.buffers.sourceOffset, copy.buffers.targetOffset}};
        uint32_t row[] = {item - copy.firstItem};  // addOffsets divides it by the copy's column count
        addOffsets(column, row, params.axes + copy.firstAxis, copy.rank);

        T words[kSteps] = {};
        if (copy.buffers.source != nullptr && row[0] < rowCount) {
            const T* source =
                static_cast<const T*>(copy.buffers.source) + (column[0].source + (firstRow + row[0]) * copy.rowStride);
            const int64_t step = static_cast<int32_t>(params.rowGroups * copy.rowStride);
#pragma unroll
            for (int k = 0; k < kSteps; ++k) {
                if (k * params.rowGroups < rowCount - row[0]) {
                    words[k] = source[k * step];
                }
            }
        }
#pragma unroll
        for (int k = 0; k < kSteps; ++k) {
            tile[column[0].target + (row[0] + k * params.rowGroups) * params.rowLength] = words[k];
        }
    }
}

// A tile has a multiple of kVectorLanes<T> rows, so it starts on a vector boundary. Only the last has a partial vector.
template <typename T>
OPGEN_DEVICE void copyColumns(const ColumnCopyParams& params) {
    constexpr uint32_t kSteps = kColumnSteps<sizeof(T)>;
    constexpr uint32_t kLanes = kVectorLanes<T>;
    __shared__ uint4 vectors[kMaxColumnItems * kSteps / kLanes];
    T* tile = reinterpret_cast<T*>(vectors);

    const uint32_t firstRow = blockIdx.x * kSteps * params.rowGroups;
    const uint32_t rowCount = atMost(kSteps * params.rowGroups, params.rowCount - firstRow);
    loadColumns(params, firstRow, rowCount, tile);
    __syncthreads();

    T* target = static_cast<T*>(params.copies[0].buffers.target) + firstRow * params.rowLength;
    const uint32_t wordCount = rowCount * params.rowLength;
#pragma unroll 1
    for (uint32_t vector = threadIdx.x; vector < wordCount / kLanes; vector += kBlockSize) {
        reinterpret_cast<uint4*>(target)[vector] = vectors[vector];
    }
    if (const uint32_t word = wordCount / kLanes * kLanes + threadIdx.x; word < wordCount) {
        target[word] = tile[word];
    }
}

}  // namespace MNN::CUDA::inline opgen
