// Plans a top-k: filter passes while they shorten the rows, then a sort of the remaining keys.
#pragma once

#include "kernel/topk/TopkParams.hpp"
#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {

struct TopkRequest : KernelRequest {
    int64_t axis = -1;
    int64_t k = 0;  // if 0, k is taken from the output's shape
    bool largest = true;

    // For an op with a single output, which holds the indices as floats.
    bool listsValues = false;  // the values follow the indices
    bool aboveChance = false;  // entries whose value is below 1 / length are zero
};

Status getTopkShape(const Problem& problem, const TopkRequest& request, Ints& shape);

// The outputs are the values and their indices, best first, or the single combined output.
Status planTopk(const Problem& problem, TopkRequest request, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
