// MNN lowers a scan to a copy of the first element of each row, which zero-fills the rest of the output, and a loop
// that completes the output in place. Replaces the two by one scan of the input, whose output has a single definition.
#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Whether `node` copies the first element in scan order of each row of `input` to the same offset.
bool copiesSeeds(const Node& node, const ScanNode& scan, ValueId input) {
    const auto* copyNode = node.as<CopyNode>();
    if (copyNode == nullptr || copyNode->copies.size() != 1) {
        return false;
    }
    const BufferId source = copyNode->copies[0].source;
    const auto [outerSize, length, innerSize] = scan.extents;
    const int64_t offset = scan.request.reverse ? (length - 1) * innerSize : 0;
    const StridedAxis rows = {outerSize, length * innerSize, length * innerSize};
    return node.inputs[source].value == input &&
           copyNode->copies[0] == simplifyCopy({source, offset, offset, {rows, {innerSize, 1, 1}}});
}

}  // namespace

void eliminateScanSeeds(Graph& graph, const CostModel&) {
    for (Node& node : graph.nodes) {
        const auto* scan = node.as<ScanNode>();
        if (scan == nullptr || scan->request.exclusive) {
            continue;
        }
        const ValueId input = node.inputs[scan->input].value;
        const Value& output = graph.values[node.outputs[0].value];
        const std::vector<Node*> producers = sortNodes(output.producers);
        const auto readsSeeds = [&](const Node* consumer) { return consumer->position < node.position; };
        if (producers.size() != 2 || !copiesSeeds(*producers[0], *scan, input) || !graph.hasSingleDefinition(input) ||
            std::any_of(output.consumers.begin(), output.consumers.end(), readsSeeds)) {
            continue;
        }
        // The node keeps its plan, whose kernels are its op's own, so its operands keep their positions.
        Node unseeded = node;
        std::get<ScanNode>(unseeded.kind).request.seeded = false;
        std::fill(unseeded.inputs.begin(), unseeded.inputs.end(), node.inputs[scan->input]);
        graph.eraseNode(*producers[0]);
        graph.replaceNode(node, std::move(unseeded));
    }
}

}  // namespace MNN::CUDA::inline opgen
