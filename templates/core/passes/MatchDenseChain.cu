// Matches two consecutive convolutions of single pixels, whose time is that of their launches.
#include <utility>

#include "core/passes/FuseReductions.hpp"
#include "core/passes/LowerGemmFusion.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Returns the layer if `node` is fully connected, and adds its operands but the image to `builder`.
std::optional<DenseChain::Layer> addDenseLayer(const Graph& graph, const Node* node, ExpressionBuilder& builder) {
    const auto* kind = node != nullptr ? node->as<GemmNode>() : nullptr;
    if (kind == nullptr || node->outputs.size() != 1) {
        return std::nullopt;
    }
    const auto* conv = std::get_if<ConvRequest>(&kind->problem);
    if (conv == nullptr || conv->transposed || conv->top != 0 || conv->left != 0 || kind->hasResidual ||
        kind->prologue) {
        return std::nullopt;
    }
    const TensorType& image = node->inputs[0].type;
    const TensorType& weights = node->inputs[1].type;
    const TensorType& output = node->outputs[0].type;
    const auto isOnePixel = [](const TensorType& type) {
        return type.count() > 0 && type.count() == type.shape[0] * type.shape[1];
    };
    if (!isOnePixel(image) || !isOnePixel(output) || !weights.isConstant ||
        weights.shape != Ints{output.shape[1], image.shape[1], 1, 1} || image.dtype != output.dtype) {
        return std::nullopt;
    }
    const auto first = static_cast<BufferId>(builder.inputs.size());
    const bool hasBias = node->inputs.size() - kind->fusedInputCount > 2;
    builder.inputs.insert(builder.inputs.end(), node->inputs.begin() + 1, node->inputs.begin() + 2 + hasBias);
    const int accumulator = addActivatedAccumulator(builder.expression, kind->activation);
    if (!kind->epilogue.terms.empty()) {
        builder.expression.append(kind->epilogue, kind->epilogue.root(), [&](const Term& leaf) {
            return leaf.isLoad() ? builder.addLoad(graph, *node, leaf) : accumulator;
        });
    }
    return DenseChain::Layer{first, hasBias ? first + 1 : kNoBuffer, std::exchange(builder.expression, {}), kind->low,
                             kind->high};
}

}  // namespace

std::optional<ReductionMatch> matchDenseChain(const Graph& graph, Node& node, const CostModel& costModel) {
    Node* next = node.as<GemmNode>() != nullptr ? graph.getSoleConsumer(node.outputs[0].value) : nullptr;
    if (next == nullptr) {
        return std::nullopt;
    }
    ExpressionBuilder builder = {{node.inputs[0]}};
    const std::optional<DenseChain::Layer> first = addDenseLayer(graph, &node, builder);
    const std::optional<DenseChain::Layer> second = addDenseLayer(graph, next, builder);
    const Operand& hidden = node.outputs[0];
    if (!first || !second || next->inputs[0].value != hidden.value || next->inputs[0].type.dtype != hidden.type.dtype ||
        next->inputs[0].type.shape[0] != hidden.type.shape[0] ||
        next->inputs[0].type.shape[1] != hidden.type.shape[1]) {
        return std::nullopt;
    }
    const Node fused = {FusedReductionNode{DenseChain{{*first, *second}}}, builder.inputs, next->outputs};
    return costModel.isSupported(fused) ? std::optional(ReductionMatch{fused, {&node, next}}) : std::nullopt;
}

}  // namespace MNN::CUDA::inline opgen
