// Fuses convolutions of one input that differ only in their weights, such as the Q, K and V projections.
#include <tuple>

#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Returns all that must be equal among fused convolutions, or nothing if `node` cannot be fused.
auto getSignature(const Graph& graph, const Node& node) {
    const auto build = [&](const GemmNode& gemm, const ConvRequest& conv) {
        const TensorType& image = node.inputs[0].type;
        return std::tuple(node.inputs[0].value, image.dtype, image.shape, node.inputs[1].type.shape,
                          node.outputs[0].type.shape, gemm.activation, gemm.low, gemm.high, listWindowSettings(conv));
    };
    const auto* gemm = node.as<GemmNode>();
    const auto* conv = gemm != nullptr ? std::get_if<ConvRequest>(&gemm->problem) : nullptr;
    // Constant weights are ready at the position of the first convolution. Depthwise ones have rank 3.
    const bool isFusible = conv != nullptr && !gemm->hasResidual && gemm->epilogue.terms.empty() && !gemm->prologue &&
                           node.inputs.size() >= 3 && node.inputs[1].type.isConstant &&
                           node.inputs[1].type.rank() == 4 && graph.isMovable(node);
    return isFusible ? std::optional(build(*gemm, *conv)) : std::nullopt;
}

}  // namespace

void fuseHorizontal(Graph& graph, const CostModel& costModel) {
    for (Node& first : graph.nodes) {
        const auto signature = getSignature(graph, first);
        if (!signature) {
            continue;
        }
        std::vector<Node*> consumers = graph.values[first.inputs[0].value].consumers;
        std::sort(consumers.begin(), consumers.end(), [](Node* a, Node* b) { return a->position < b->position; });
        for (Node* other : consumers) {
            if (other->position <= first.position || getSignature(graph, *other) != signature) {
                continue;
            }
            Node fused = {first.kind, first.inputs, first.outputs};
            fused.inputs.insert(fused.inputs.end(), other->inputs.begin() + 1, other->inputs.end());
            fused.outputs.insert(fused.outputs.end(), other->outputs.begin(), other->outputs.end());
            if (costModel.isFusionProfitable(*other, fused)) {
                graph.eraseNode(*other);
                graph.replaceNode(first, std::move(fused));
            }
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
