// Compiles the prologue and the epilogue program of a GemmNode.
#pragma once

#include "core/ir/Graph.hpp"

namespace MNN::CUDA::inline opgen {

// Returns the term. `activation` is an index into kActivations.
int addActivatedAccumulator(Expression& expression, int activation);

// Sets gemm.fusion if the node has either. Call it before the pitches of slices are applied to `gemm`.
Status lowerGemmFusion(const Node& node, Gemm& gemm);

}  // namespace MNN::CUDA::inline opgen
