// Plans softmax(scale * Q K' + masks) V as one launch of the flash attention kernel.
#pragma once

#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

// A batch of matrices. The offset and the strides are in stored elements.
struct AttentionView {
    struct Axis {
        int64_t size;
        int64_t stride;
    };

    BufferId buffer = kNoBuffer;
    int64_t offset = 0;
    std::vector<Axis> batchAxes = {};  // innermost first
    int64_t rowStride = 0;
    int64_t columnStride = 0;

    // The kernel accesses all operands but the masks in whole vectors.
    bool hasAlignedRows(int64_t rowLength, DataType dtype) const {
        int64_t granularity = offset | rowStride | rowLength;
        for (const Axis& axis : batchAxes) {
            granularity |= axis.stride;
        }
        return columnStride == 1 && granularity * getElementSize(dtype) % kVectorBytes == 0;
    }
};

struct Attention {
    struct Scale {
        BufferId buffer;  // of one element
        bool isDivisor;
    };

    DataType dtype;
    int64_t batchCount;  // heads included
    int64_t queryCount;
    int64_t keyCount;
    int64_t headDim;
    int64_t valueHeadDim;
    AttentionView queries = {}, keys = {}, values = {};
    std::vector<AttentionView> masks = {};
    AttentionView output = {};  // of the plan's output
    std::vector<Scale> scales = {};
};

Status planAttention(const Attention& attention, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
