// Parameters of custom ops, whose definitions contain their kernel code.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// Returns the number of elements that a thread computes and stores together.
constexpr int getCustomLanes(size_t elementSize) {
    return elementSize == 1 ? 8 : static_cast<int>(kVectorBytes / elementSize);
}

// An omitted optional input has a `count` of 0.
struct CustomTensor {
    void* data;
    int32_t rank;
    int32_t count;
    int32_t shape[kMaxRank];
};

struct CustomParams {
    CustomTensor inputs[kCustomEntries];
    CustomTensor output;
    int32_t* scratch[kCustomEntries];
    FastDivmod extents[kCustomEntries];  // of the coordinates, outermost first
    FastDivmod vectors;                  // per pixel of a packed image
    uint32_t itemCount;                  // active threads of the `compute` kernel
};

}  // namespace MNN::CUDA::inline opgen
