// The copy for rows that are contiguous in the target but not aligned.
#pragma once

#include "kernel/copy/CopyLinear.cuh"

namespace MNN::CUDA::inline opgen {

// Loads the 16 bytes at `address` + `byteOffset`. `address` is vector-aligned and `byteOffset` is below 16.
OPGEN_DEVICE Pack<uint32_t, 4> loadUnaligned(const void* address, uint32_t byteOffset) {
    using Vector = Pack<uint32_t, 4>;
    const Vector low = Vector::load(static_cast<const uint32_t*>(address));
    const Vector high = byteOffset != 0 ? Vector::load(static_cast<const uint32_t*>(address) + 4) : Vector{};
    uint32_t words[8];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        words[i] = low.lane[i];
        words[i + 4] = high.lane[i];
    }
    // Conditional moves, because dynamic indexing would spill `words` to local memory.
#pragma unroll
    for (int i = 0; i < 6; ++i) {
        words[i] = byteOffset & 8 ? words[i + 2] : words[i];
    }
#pragma unroll
    for (int i = 0; i < 5; ++i) {
        words[i] = byteOffset & 4 ? words[i + 1] : words[i];
    }
    Vector result;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const uint64_t pair = static_cast<uint64_t>(words[i + 1]) << 32 | words[i];
        result.lane[i] = static_cast<uint32_t>(pair >> (byteOffset & 3) * 8);
    }
    return result;
}

// Each thread stores one aligned target vector, from a source of any alignment and stride. Row ends use scalar stores.
template <typename T>
OPGEN_DEVICE void copyRows(const RowCopyParams& batch) {
    constexpr uint32_t kLanes = kVectorLanes<T>;
    const CopyWorkRange range = getCopyWorkRange(batch);
    if (range.begin >= range.end) {
        return;
    }
    const RowCopyDescriptor& copy = batch.copies[range.copyIndex];
    const RowCopyAxis& row = batch.axes[copy.firstAxis];
    const T* source = static_cast<const T*>(copy.buffers.source);

    uint32_t index = range.begin;
    const uint32_t vector = divmod(index, row.size);
    CopyOffsets offsets = {copy.buffers.sourceOffset, copy.buffers.targetOffset};
    bool hasSource = source != nullptr;
#pragma unroll 1
    for (int i = 1; i < copy.rank; ++i) {
        const RowCopyAxis& axis = batch.axes[copy.firstAxis + i];
        const uint32_t coordinate = divmod(index, axis.size);
        offsets.source += (coordinate - axis.validBegin) * axis.sourceStride;
        offsets.target += coordinate * axis.targetStride;
        hasSource = hasSource && coordinate - axis.validBegin < axis.validCount;
    }

    // The column of the vector's first word in the target row and in the source row. Both may wrap below zero.
    const uint32_t column = vector * kLanes - offsets.target % kLanes;
    const uint32_t sourceColumn = column - row.validBegin;
    const uint32_t sourceIndex = offsets.source + sourceColumn * row.sourceStride;
    hasSource = hasSource && sourceColumn + (kLanes - 1) < row.validCount + (kLanes - 1);

    Pack<T, kLanes> words = {};
    if (hasSource && row.sourceStride == 1 && sourceIndex / kLanes + 1 < copy.sourceWordCount / kLanes) {
        words = bitCast<Pack<T, kLanes>>(
            loadUnaligned(source + sourceIndex / kLanes * kLanes, sourceIndex % kLanes * sizeof(T)));
    } else if (hasSource) {
        // Scalar loads: the stride is not 1, or a vector load would cross an end of the buffer.
#pragma unroll
        for (uint32_t lane = 0; lane < kLanes; ++lane) {
            if (sourceColumn + lane < row.validCount) {
                words.lane[lane] = source[sourceIndex + lane * row.sourceStride];
            }
        }
    }

    T* target = static_cast<T*>(copy.buffers.target) + (offsets.target + column);
    const uint32_t start = hasSource ? sourceColumn : column;
    const uint32_t length = hasSource ? row.validCount : copy.rowLength;
    if (start < length && start + kLanes <= length) {
        words.store(target);
        return;
    }
#pragma unroll
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
        if (column + lane < copy.rowLength) {
            target[lane] = sourceColumn + lane < row.validCount ? words.lane[lane] : T{};
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
