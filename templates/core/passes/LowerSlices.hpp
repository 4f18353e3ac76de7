// Adapts the lowering of a node to those of its operands that have a pitch. A slice's offset needs no adaptation, since
// it is bound as part of the address.
#pragma once

#include "core/ir/Graph.hpp"

namespace MNN::CUDA::inline opgen {

bool hasPitch(const Node& node);

// Fails if `operand` has a pitch, unless that is between its pixels.
Status requirePixelRows(const Operand& operand);

// The plan's buffers have the sizes that the operands span.
Plan makeEmptyPlan(const Node& node, const DeviceLimits& device);

// Each maps offsets and strides in the operands' types to those in their slices, or fails if it cannot.
Status applyPitches(const Node& node, Expression& expression);
Status applyPitches(const Node& node, BatchedGemm& matrices);
Status applyPitches(const Node& node, std::vector<Launch>& launches);

// For the GEMM of a GemmNode, before prepareGemm. `plan` has the copies that stage its operands.
Status applyPitches(const Node& node, const Plan& plan, Gemm& gemm);

Status lowerCopyNode(const Node& node, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
