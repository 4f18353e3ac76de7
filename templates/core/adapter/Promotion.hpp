// Promotes to fp32 the intermediates that a 16-bit type cannot represent. MNN lowers a norm to a square, a sum and a
// root, and a log-sum-exp likewise, so a model can overflow although its inputs and outputs fit the type.
#pragma once

#include <vector>

#include "core/Backend.hpp"
#include "core/Command.hpp"

namespace MNN::CUDA::inline opgen {

// Promotes the commands of `backend` and the tensors on these paths, and demotes all others:
//
// - from an exponential or a power to a logarithm, a root or a quotient;
// - from such a root, combined with constants only, to a product or a quotient;
// - from integers, constants and the graph's inputs to a periodic function.
//
// Each Execution reports its RangeEffect. `commands` are in execution order.
//
// MNN splits a Module before a reduction whose axes are not constant. If `isModule`, an output that no command
// reads is therefore promoted too if it is an exponential or a power, or continues the path of a promoted input.
void promoteWideRangePaths(const std::vector<const MNN::Command*>& commands, const Backend* backend, bool isModule);

}  // namespace MNN::CUDA::inline opgen
