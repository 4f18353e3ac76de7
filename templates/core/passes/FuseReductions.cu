// Fuses reductions and normalisations with their producers and their broadcast consumers.
#include "core/passes/FuseReductions.hpp"

namespace MNN::CUDA::inline opgen {

void fuseReductions(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        for (const auto match : {matchGroupNorm, matchRows, matchDenseChain}) {
            const bool isCandidate = !node.outputs.empty() && !graph.values[node.outputs[0].value].isConstant;
            if (auto found = isCandidate ? match(graph, node, costModel) : std::nullopt) {
                for (Node* replaced : found->nodes) {
                    graph.eraseNode(*replaced);
                }
                graph.replaceNode(*found->nodes.back(), std::move(found->fused));
            }
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
