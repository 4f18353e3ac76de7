// The commands of a loop. Offsets and strides are in stored elements.
#pragma once

#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

// An operand of a command. In iteration i it starts at offset + step * i, or at offset + step * indices[i].
struct LoopView {
    BufferId buffer;
    int64_t offset;
    int64_t stride[3];
    int64_t step;
    BufferId indices;
};

// A GEMM command has size {M, K, N} and the views C, A, B and an optional bias.
constexpr const char* kGemmOperation = "product";

// Writes views[0] with zeros, a copy of views[1], or `operation` applied to the other views.
struct LoopCommand {
    int64_t size[3];
    std::vector<LoopView> views;
    std::string operation;
    std::string fuse;  // if not empty, the operation that combines the old value with the new
};

}  // namespace MNN::CUDA::inline opgen
