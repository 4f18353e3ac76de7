// Builds an expression together with the list of operands that it loads, for the passes that rewrite expressions.
#pragma once

#include "core/ir/Graph.hpp"

namespace MNN::CUDA::inline opgen {

struct ExpressionBuilder {
    std::vector<Operand> inputs;
    Expression expression = {};
    size_t firstShared = inputs.size();  // the operands that it starts with keep their own uses

    // Adds a load of `operand` through `view`, and returns its term.
    int addLoad(const Operand& operand, StridedCopy view, DataType dtype) {
        const auto isSame = [&](const Operand& input) {
            return input.value == operand.value && input.type.storedBytes() == operand.type.storedBytes();
        };
        const auto found = std::find_if(inputs.begin() + firstShared, inputs.end(), isSame);
        view.source = static_cast<BufferId>(found - inputs.begin());
        if (found == inputs.end()) {
            inputs.push_back(operand);
        }
        return expression.addLoad(std::move(view), dtype);
    }

    // Adds `load`, which is a term of an expression of `node`.
    int addLoad(const Graph& graph, const Node& node, const Term& load) {
        return addLoad(graph.getOperand(node, load.view.source), load.view, load.dtype);
    }

    Node buildNode(const Operand& output) const {
        return {ElementwiseNode{expression}, inputs, {output}};
    }
};

// Whether adjacent elements of the target are far apart in the source.
inline bool isTransposing(const StridedCopy& view) {
    return std::abs(view.axes.back().source) > 2 * view.axes.back().target;
}

// Whether a copy through shared memory would be faster than a load. A source that fits the L1 cache has no slow view.
inline bool isSlowLoad(const StridedCopy& view, DataType dtype) {
    constexpr int64_t kCachedBytes = 64 << 10;
    const OffsetRange range = view.getSourceRange();
    return isTransposing(view) && (range.high - range.low) * getElementSize(dtype) > kCachedBytes;
}

inline bool isBroadcast(const StridedCopy& view) {
    return std::any_of(view.axes.begin(), view.axes.end(), [](const StridedAxis& axis) { return axis.source == 0; });
}

}  // namespace MNN::CUDA::inline opgen
