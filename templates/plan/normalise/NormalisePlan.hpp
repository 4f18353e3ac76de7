// Plans a normalisation: which elements form a row, and the threads and blocks per row.
#pragma once

#include <optional>

#include "kernel/normalise/NormaliseParams.hpp"
#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

struct NormaliseRequest : KernelRequest {
    std::optional<int64_t> axis;  // if set, rows run along this axis
    Ints trailing;                // otherwise a row spans trailing.size() last axes, or an NC4HW4 tensor's channels
    int64_t groups = 1;           // or, if above 1, each batch item is split into this many rows
    bool uncentred = false;
    bool softmax = false;  // the op's formulas compute a softmax
    float epsilon = 0;
    std::vector<float> gain;  // gamma; like `bias` (beta), it has one value per element of a row
    std::vector<float> bias;
};

Status getNormaliseShape(const Problem& problem, const NormaliseRequest& request, Ints& shape);

// With two inputs, output 0 is their sum and output 1 is the normalised sum.
Status planNormalise(const Problem& problem, const NormaliseRequest& request, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
