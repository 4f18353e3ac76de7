// Plans a reduction: the threads and blocks per output, and the second pass that combines partial results.
#pragma once

#include "kernel/reduce/ReduceParams.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {

// The kernels write the plan's first output.
struct ReduceRequest : KernelRequest {
    BufferId input;
    DataType dtype;
    Extents extents;
    int64_t validColumns;  // of `extents.innerSize`; the remaining columns are padding, and are set to zero
};

void addReduceLaunches(const ReduceRequest& request, Plan& plan);

// An empty `axes` selects all axes.
Status getReducedShape(const TensorType& input, Ints axes, bool keepDims, Ints& shape);

Status planReduce(const Problem& problem, Ints axes, bool rejectsEmptyAxis, const std::string& op,
                  const std::string& types, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
