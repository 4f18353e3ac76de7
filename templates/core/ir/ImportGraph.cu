#include "core/ir/ImportGraph.hpp"

namespace MNN::CUDA::inline opgen {

Graph importGraph(const OpSequence& sequence, bool isInterrupted) {
    Graph graph;
    std::map<std::pair<const void*, void*>, ValueId> valueByTensor;
    std::map<ValueId, size_t> expectedUseCounts;
    size_t slot = 0;
    for (const auto& op : sequence.ops) {
        const Plan& plan = op->plan;
        Node node = {plan.nodeKind != nullptr ? *plan.nodeKind : NodeKind{}, {}, {}, &plan, {}, op->label};
        for (const PlannedOp::Operand& operand : op->operands) {
            const bool isInput = static_cast<BufferId>(node.inputs.size()) < plan.output();
            const auto [entry, isNew] = valueByTensor.try_emplace({operand.identity, sequence.addresses[slot]});
            if (isNew) {
                const bool isLiveIn = isInput || plan.isInPlace;
                entry->second =
                    graph.addValue({operand.type, !isLiveIn, isLiveIn, slot, operand.isConstant, operand.scalar});
                expectedUseCounts[entry->second] = operand.useCount;
            }
            if (isInterrupted && &op == &sequence.ops.back()) {
                graph.values[entry->second].isIntermediate = false;
            }
            (isInput ? node.inputs : node.outputs).push_back({entry->second, operand.type});
            ++slot;
        }
        for (BufferId buffer = plan.firstScratch(); buffer < plan.bufferCount(); ++buffer) {
            const bool isConstant = plan.constants().count(buffer) > 0;
            const TensorType type = {DataType::UInt8, Layout::Dense, {plan.bytes(buffer)}};
            node.scratch.push_back(graph.addValue({type, !isConstant, isConstant, slot++, isConstant}));
        }
        graph.appendNode(std::move(node));
    }
    // A missing consumer is on another backend, or in a later part of the run.
    for (const auto& [id, useCount] : expectedUseCounts) {
        Value& value = graph.values[id];
        value.isConstant = value.isConstant && value.producers.empty();
        value.isIntermediate = value.isIntermediate && useCount > 0 && value.consumers.size() == useCount;
    }
    return graph;
}

}  // namespace MNN::CUDA::inline opgen
