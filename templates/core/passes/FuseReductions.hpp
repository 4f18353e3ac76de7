// The matchers of fuseReductions. Each starts at `node`, and returns nothing unless its pattern is there.
#pragma once

#include "core/passes/ExpressionBuilder.hpp"
#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {

// A supported node, and the nodes that it replaces, in execution order. It takes the position of the last.
struct ReductionMatch {
    Node fused;
    std::vector<Node*> nodes;
};

std::optional<ReductionMatch> matchGroupNorm(const Graph& graph, Node& node, const CostModel& costModel);
std::optional<ReductionMatch> matchRows(const Graph& graph, Node& node, const CostModel& costModel);
std::optional<ReductionMatch> matchDenseChain(const Graph& graph, Node& node, const CostModel& costModel);

// Whether `node` normalises groups of channels of the image that `producer` transposes, and so need not read the copy.
bool isGroupNorm(const Node& producer, const Node& node);

// Returns the expression of an elementwise node or of a copy, if its result is a float.
inline std::optional<Expression> getFloatExpression(const Node* node) {
    if (node == nullptr || node->outputs.size() != 1 || !isFloat(node->outputs[0].type.dtype)) {
        return std::nullopt;
    }
    if (const StridedCopy* copy = node->getSoleCopy(); copy != nullptr && copy->source != kNoBuffer) {
        return Expression{{Term{Term::Kind::Load, node->outputs[0].type.dtype, *copy}}};
    }
    const auto* elementwise = node->as<ElementwiseNode>();
    return elementwise != nullptr ? std::optional(elementwise->expression) : std::nullopt;
}

// Whether two views access the same offsets, of any buffers.
inline bool hasSameOffsets(StridedCopy first, const StridedCopy& second) {
    first.source = second.source;
    return simplifyCopy(std::move(first)) == simplifyCopy(second);
}

}  // namespace MNN::CUDA::inline opgen
