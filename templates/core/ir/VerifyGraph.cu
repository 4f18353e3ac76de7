#include "core/ir/Graph.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

Status verifyView(const Graph& graph, const Node& node, const StridedCopy& view, DataType dtype) {
    const auto source = static_cast<size_t>(view.source);
    const size_t firstScratch = node.inputs.size() + node.outputs.size();
    OPGEN_TRY(require(source < node.inputs.size() || source - firstScratch < node.scratch.size(),
                      "a view's source is no input"));
    const OffsetRange range = view.getSourceRange();
    return require(
        range.low >= 0 && range.high * getElementSize(dtype) < graph.getOperand(node, view.source).type.storedBytes(),
        "a view reads out of bounds");
}

Status verifyKind(const Graph& graph, const Node& node) {
    if (node.as<OpaqueNode>() != nullptr) {
        return require(node.outputs.empty() || node.plan != nullptr, "an opaque node has no plan");
    }
    OPGEN_TRY(require(!node.inputs.empty() && !node.outputs.empty(), "it lacks an input or an output"));
    const TensorType& output = node.outputs[0].type;
    if (const auto* gemm = node.as<GemmNode>()) {
        OPGEN_TRY(require(node.outputs.size() == 1 || node.inputs.size() == 1 + 2 * node.outputs.size(),
                          "each fused convolution needs weights and a bias"));
        return require(!gemm->hasResidual || hasSameLayout(node.inputs.back().type, output),
                       "the residual and the output differ in layout");
    }
    if (const auto* copyNode = node.as<CopyNode>()) {
        for (const StridedCopy& copy : copyNode->copies) {
            OPGEN_TRY(verifyView(graph, node, copy, output.dtype));
            OPGEN_TRY(require(copy.getTargetRange().high < output.storedCount(), "a copy writes out of bounds"));
        }
    }
    if (const auto* elementwise = node.as<ElementwiseNode>()) {
        for (const Term& term : elementwise->expression.terms) {
            OPGEN_TRY(term.isLoad() ? verifyView(graph, node, term.view, term.dtype) : Status{});
            OPGEN_TRY(
                require(!term.isLoad() || term.view.writes() >= output.count(), "a view does not cover the output"));
        }
    }
    if (node.as<FusedReductionNode>() != nullptr) {
        return {};
    }
    return require(node.outputs.size() == 1, "it has several outputs");
}

Status verifyUse(const Graph& graph, const Node& node, const Operand& operand, bool isWrite) {
    const Value& value = graph.values[operand.value];
    const std::vector<Node*>& uses = isWrite ? value.producers : value.consumers;
    OPGEN_TRY(require(std::find(uses.begin(), uses.end(), &node) != uses.end(), "is missing from its use list"));
    // The padding of the last pixel may extend past a dense value, within the alignment of every allocation.
    const auto& [offset, rowLength, pitch] = operand.slice;
    const int elementBytes = getElementSize(operand.type.dtype);
    const int64_t end = (offset + operand.slice.getSpan(operand.type.storedCount())) * elementBytes;
    OPGEN_TRY(require(end <= roundUp(value.type.storedBytes(), kChannelPack * sizeof(float)),
                      "is smaller than its operand's type"));
    OPGEN_TRY(require((offset | rowLength | pitch) * elementBytes % kVectorBytes == 0, "has a misaligned slice"));
    const auto isEarlier = [&](const Node* producer) { return producer->position < node.position; };
    return require(isWrite || value.isLiveIn || std::any_of(value.producers.begin(), value.producers.end(), isEarlier),
                   "is read before it is written");
}

}  // namespace

Status verifyGraph(const Graph& graph) {
    size_t useCount = 0;
    size_t index = 0;
    for (const Node& node : graph.nodes) {
        Status status = verifyKind(graph, node);
        forEachUse(node, [&](const Operand& operand, bool isWrite) {
            ++useCount;
            if (const Status use = verifyUse(graph, node, operand, isWrite); status.ok() && !use.ok()) {
                status = {"%" + std::to_string(operand.value) + " " + use.reason};
            }
        });
        if (!status.ok()) {
            return {"node " + std::to_string(index) + " (" + std::string(node.label) + "): " + status.reason};
        }
        ++index;
    }
    for (const Value& value : graph.values) {
        useCount -= value.producers.size() + value.consumers.size();
    }
    return require(useCount == 0, "a use list has a stale entry");
}

}  // namespace MNN::CUDA::inline opgen
