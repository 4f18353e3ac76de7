#include <sstream>

#include "core/ir/Graph.hpp"
#include "tables/Activations.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

std::string formatType(const TensorType& type) {
    return getDataTypeSuffix(type.dtype) + formatInts(type.shape) + (type.isPacked() ? "{nc4hw4}" : "");
}

std::string formatSlice(const Slice& slice) {
    const std::string rows = slice.pitch != 0 ? formatInts({slice.rowLength, slice.pitch}) : "";
    return (slice.offset != 0 ? "+" + std::to_string(slice.offset) : "") + rows;
}

std::string formatExtents(const Extents& extents) {
    return formatInts({extents.outerSize, extents.length, extents.innerSize});
}

std::string formatClamp(float low, float high) {
    std::ostringstream text;
    text << " clamp=[" << low << ", " << high << "]";
    return low != -INFINITY || high != INFINITY ? text.str() : "";
}

// Returns the node's name and its attributes.
std::pair<std::string, std::string> formatKind(const Node& node) {
    if (const auto* copyNode = node.as<CopyNode>()) {
        std::string text;
        for (const StridedCopy& copy : copyNode->copies) {
            text += " #" + std::to_string(copy.source) + formatAxes(copy);
            text += copy.targetOffset != 0 ? "->" + std::to_string(copy.targetOffset) : "";
        }
        return {"copy", text + (node.isPartial ? " partial" : "")};
    }
    if (const auto* elementwise = node.as<ElementwiseNode>()) {
        return {"map", " " + formatExpression(elementwise->expression)};
    }
    if (const auto* gemm = node.as<GemmNode>()) {
        const std::string activation = gemm->activation > 0 ? std::string(" ") + kActivations[gemm->activation] : "";
        return {std::holds_alternative<ConvRequest>(gemm->problem) ? "conv" : "gemm",
                (gemm->prologue ? " prologue" : "") + activation +
                    (gemm->epilogue.terms.empty() ? "" : " " + formatExpression(gemm->epilogue)) +
                    (gemm->hasResidual ? " residual" : "") + formatClamp(gemm->low, gemm->high)};
    }
    if (const auto* reduce = node.as<ReduceNode>()) {
        return {"reduce", " " + reduce->kernel.op + formatExtents(reduce->extents)};
    }
    if (const auto* normalise = node.as<NormaliseNode>()) {
        return {normalise->isSoftmax ? "softmax" : "normalise", " " + formatExtents(normalise->rows)};
    }
    if (const auto* scan = node.as<ScanNode>()) {
        return {"scan",
                " " + scan->request.op + formatExtents(scan->extents) + (scan->request.seeded ? " seeded" : "")};
    }
    if (const auto* fused = node.as<FusedReductionNode>()) {
        return {"fused_reduction", formatFusedReduction(fused->reduction)};
    }
    return {node.as<AttentionNode>() != nullptr ? "attention" : "opaque", node.isInPlace() ? " in_place" : ""};
}

}  // namespace

std::string printGraph(const Graph& graph) {
    const auto formatOperands = [&](const std::vector<Operand>& operands, bool isOutput) {
        std::string text;
        for (const Operand& operand : operands) {
            const Value& value = graph.values[operand.value];
            const std::string type = formatType(operand.type);
            text += (text.empty() ? "" : ", ") + std::string(value.isIntermediate ? "%" : "@");
            text += std::to_string(operand.value) + formatSlice(operand.slice);
            text += isOutput || type != formatType(value.type) ? ": " + type : "";
        }
        return text;
    };
    std::string text;
    for (const Node& node : graph.nodes) {
        if (!node.outputs.empty()) {
            const auto [name, attributes] = formatKind(node);
            text += formatOperands(node.outputs, true) + " = " + name + "(" + formatOperands(node.inputs, false) + ")";
            text += attributes + (node.label.empty() ? "" : "  // " + std::string(node.label)) + "\n";
        }
    }
    return text;
}

}  // namespace MNN::CUDA::inline opgen
