// A matrix that moves through a buffer as a loop iterates. Offsets and strides are in elements.
#pragma once

#include "plan/copy/StridedCopy.hpp"

namespace MNN::CUDA::inline opgen {

struct LoopMatrix {
    BufferId buffer = kNoBuffer;
    int64_t offset = 0;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t rowStride = 0;
    int64_t columnStride = 1;
    int64_t step = 0;  // per iteration

    // The result advances by `rowStep` rows in each iteration.
    LoopMatrix sliceRows(int64_t first, int64_t count, int64_t rowStep = 0) const {
        return {buffer,       offset + first * rowStride, count, columns, rowStride,
                columnStride, step + rowStep * rowStride};
    }

    LoopMatrix sliceColumns(int64_t first, int64_t count) const {
        return {buffer, offset + first * columnStride, rows, count, rowStride, columnStride, step};
    }

    LoopMatrix transpose() const {
        return {buffer, offset, columns, rows, columnStride, rowStride, step};
    }

    // For a contiguous matrix of as many elements.
    LoopMatrix reshape(int64_t rowCount, int64_t columnCount) const {
        return {buffer, offset, rowCount, columnCount, columnCount, 1, step};
    }

    // The offsets of its elements in the first `iterationCount` iterations.
    OffsetRange getRange(int64_t iterationCount) const {
        return StridedCopy{
            buffer, offset, 0, {{iterationCount, step, 0}, {rows, rowStride, 0}, {columns, columnStride, 0}}}
            .getSourceRange();
    }
};

}  // namespace MNN::CUDA::inline opgen
