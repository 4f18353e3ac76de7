// Merges elementwise nodes into their consumers, so that a connected group with one result becomes one expression.
#include "core/passes/ExpressionBuilder.hpp"
#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Up to this many elements, evaluating a producer again for each broadcast element takes less than its launch.
constexpr int64_t kMaxRecomputedElements = 1 << 16;

// Returns `expression` of `node`, with the expression of `producer` substituted for the loads of its result.
std::optional<Node> inlineProducer(const Graph& graph, const Node& node, const Expression& expression,
                                   const Node& producer) {
    const Operand& result = producer.outputs[0];
    ExpressionBuilder builder;
    bool isValid = true;
    int64_t readCount = 0;
    builder.expression.append(expression, expression.root(), [&](const Term& load) {
        if (graph.getOperand(node, load.view.source).value != result.value) {
            return builder.addLoad(graph, node, load);
        }
        readCount += load.view.reads();
        Expression inlined = producer.as<ElementwiseNode>()->expression;
        isValid = isValid && load.dtype == result.type.dtype && inlined.reindex(load.view);
        return builder.expression.append(inlined, inlined.root(), [&](const Term& source) {
            isValid = isValid && !isSlowLoad(source.view, source.dtype);
            return builder.addLoad(graph, producer, source);
        });
    });
    isValid = isValid && readCount <= std::max(result.type.count(), kMaxRecomputedElements);
    return isValid ? std::optional(builder.buildNode(node.outputs[0])) : std::nullopt;
}

bool mergeProducer(Graph& graph, Node& node, const Expression& expression, const CostModel& costModel) {
    for (const Operand& input : node.inputs) {
        Node* producer = graph.getSoleProducer(input.value);
        if (producer == nullptr || producer->as<ElementwiseNode>() == nullptr) {
            continue;
        }
        std::optional<Node> merged = inlineProducer(graph, node, expression, *producer);
        if (merged && costModel.isSupported(*merged)) {
            graph.eraseNode(*producer);
            graph.replaceNode(node, std::move(*merged));
            return true;
        }
    }
    return false;
}

}  // namespace

void fuseElementwise(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        while (node.as<ElementwiseNode>() &&
               mergeProducer(graph, node, node.as<ElementwiseNode>()->expression, costModel)) {
        }
    }
}

// Runs after the passes that would rather fuse the elementwise node into its producer, or the copy into its consumer.
void fuseOutputCopies(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        if (const StridedCopy* copy = node.getSoleCopy()) {
            Expression expression;
            expression.addLoad(*copy, node.outputs[0].type.dtype);
            mergeProducer(graph, node, expression, costModel);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
