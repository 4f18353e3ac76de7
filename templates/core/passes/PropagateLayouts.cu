// Folds copies into the loads of elementwise nodes, and moves each such node into the layout of its inputs. The copy
// that restores its output's layout is then folded into the next node, or cancels against the next copy.
#include "core/passes/FuseReductions.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Returns the copy that produces `operand`, if folding it into its consumers can eliminate it. Otherwise null.
const Node* findFoldableCopy(const Graph& graph, const Operand& operand, DataType dtype) {
    const Value& value = graph.values[operand.value];
    const Node* node = value.isIntermediate && value.producers.size() == 1 ? value.producers[0] : nullptr;
    const auto canFold = [&](const Node* consumer) {
        return consumer->as<CopyNode>() || consumer->as<ElementwiseNode>() || isGroupNorm(*node, *consumer);
    };
    const bool isFoldable = node != nullptr && node->getSoleCopy() != nullptr && graph.isMovable(*node) &&
                            node->outputs[0].type.dtype == dtype &&
                            std::all_of(value.consumers.begin(), value.consumers.end(), canFold);
    return isFoldable ? node : nullptr;
}

// Reads through the copies before each load: through all, or only as far as the load stays fast.
ExpressionBuilder foldCopies(const Graph& graph, const Node& node, bool allowsSlowLoads, bool& isChanged) {
    const Expression& expression = node.as<ElementwiseNode>()->expression;
    ExpressionBuilder builder;
    builder.expression.append(expression, expression.root(), [&](const Term& load) {
        std::pair source = {graph.getOperand(node, load.view.source), load.view};
        auto [operand, view] = source;
        while (const Node* producer = findFoldableCopy(graph, operand, load.dtype)) {
            const StridedCopy& copy = *producer->getSoleCopy();
            if (!composeLayout(view, Side::Source, copy)) {
                break;
            }
            operand = producer->inputs[copy.source];
            if (allowsSlowLoads || !isSlowLoad(view, load.dtype)) {
                source = {operand, view};
                isChanged = true;
            }
        }
        return builder.addLoad(source.first, source.second, load.dtype);
    });
    return builder;
}

// Constants cost nothing, since they can be rearranged once.
int estimateLoadCost(const Graph& graph, const ExpressionBuilder& builder) {
    int cost = 0;
    for (const Term& term : builder.expression.terms) {
        if (term.isLoad() && !term.view.isIdentity() && !isBroadcast(term.view) &&
            !graph.values[builder.inputs[term.view.source].value].isConstant) {
            cost += isTransposing(term.view) ? 4 : 1;
        }
    }
    return cost;
}

// Replaces each slow load by a copy, and a load in order of its result.
ExpressionBuilder materializeSlowLoads(Graph& graph, Node& next, const ExpressionBuilder& from, TensorType space) {
    ExpressionBuilder builder;
    builder.expression.append(from.expression, from.expression.root(), [&](Term load) {
        Operand operand = from.inputs[load.view.source];
        if (isSlowLoad(load.view, load.dtype)) {
            space.dtype = load.dtype;
            load.view.source = 0;
            operand = graph.insertNode(next, CopyNode{{load.view}}, {operand}, space);
            load.view = makeTensorCopy(0, space, space);
        }
        return builder.addLoad(operand, load.view, load.dtype);
    });
    return builder;
}

// Evaluates `node` in the layout of the input that makes its loads cheapest, if that is not its own.
bool sinkPermutation(Graph& graph, Node& node, const CostModel& costModel) {
    bool isChanged = false;
    const ExpressionBuilder folded = foldCopies(graph, node, true, isChanged);
    const Operand output = node.outputs[0];
    int lowestCost = estimateLoadCost(graph, folded);
    ExpressionBuilder best;
    TensorType bestSpace;
    StridedCopy permutation;
    for (const Term& load : folded.expression.terms) {
        if (!load.isLoad() || load.view.isIdentity() || isBroadcast(load.view)) {
            continue;
        }
        const TensorType& source = folded.inputs[load.view.source].type;
        const TensorType space = {output.type.dtype, source.layout, source.shape};
        const StridedCopy inverse = invertCopy(load.view);
        ExpressionBuilder moved = folded;
        if (source.dtype == load.dtype && load.view.reads() == source.count() && inverse.hasUniqueTargets() &&
            moved.expression.reindex(inverse) && estimateLoadCost(graph, moved) < lowestCost &&
            costModel.isSupported(moved.buildNode({output.value, space}))) {
            lowestCost = estimateLoadCost(graph, moved);
            best = std::move(moved);
            bestSpace = space;
            permutation = load.view;
        }
    }
    if (best.inputs.empty()) {
        return false;
    }
    best = materializeSlowLoads(graph, node, best, bestSpace);
    const Operand result = graph.insertNode(node, ElementwiseNode{best.expression}, best.inputs, bestSpace);
    permutation.source = 0;
    graph.replaceNode(node, {CopyNode{{permutation}}, {result}, {output}});
    return true;
}

}  // namespace

void propagateLayouts(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        if (node.as<ElementwiseNode>() == nullptr || !graph.isMovable(node) ||
            sinkPermutation(graph, node, costModel)) {
            continue;
        }
        bool isChanged = false;
        Node folded = foldCopies(graph, node, false, isChanged).buildNode(node.outputs[0]);
        if (isChanged && costModel.isSupported(folded)) {
            graph.replaceNode(node, std::move(folded));
        }
    }
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        const Value* value = node->as<CopyNode>() != nullptr ? &graph.values[node->outputs[0].value] : nullptr;
        if (value != nullptr && value->isIntermediate && value->consumers.empty()) {
            graph.eraseNode(*node);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
