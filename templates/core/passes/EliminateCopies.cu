// Replaces an identity copy by an alias and a repeated copy by the first, composes a copy with the copies that consume
// it, and erases the nodes whose results are unused.
#include "core/passes/Lower.hpp"
#include "plan/copy/CopyComposition.hpp"
#include "plan/copy/CopyNodePlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Bounds the growth of a chain of compositions: twice the copies that one launch takes.
constexpr size_t kMaxCopies = 64;

bool isMovableCopy(const Graph& graph, const Node& node) {
    return node.as<CopyNode>() != nullptr && graph.isMovable(node);
}

const std::vector<StridedCopy>& getCopies(const Node& node) {
    return node.as<CopyNode>()->copies;
}

bool hasSameElementSize(const Node& first, const Node& second) {
    return getElementSize(first.outputs[0].type.dtype) == getElementSize(second.outputs[0].type.dtype);
}

bool aliasIdentity(Graph& graph, Node& node) {
    const StridedCopy* copy = node.getSoleCopy();
    if (copy == nullptr || !copy->isIdentity()) {
        return false;
    }
    const ValueId source = node.inputs[copy->source].value;
    const ValueId target = node.outputs[0].value;
    if (graph.values[target].isIntermediate) {
        graph.eraseNode(node);
        graph.replaceAllUses(target, source);
    } else if (graph.values[source].isIntermediate &&
               graph.values[source].type.storedBytes() == graph.values[target].type.storedBytes()) {
        graph.eraseNode(node);
        graph.replaceAllUses(source, target);
    }
    return node.outputs.empty();
}

bool isSameCopy(const Node& first, const Node& second) {
    const auto isSame = [&](const StridedCopy& a, const StridedCopy& b) {
        return first.inputs[a.source].value == second.inputs[b.source].value && a.sourceOffset == b.sourceOffset &&
               a.targetOffset == b.targetOffset && a.axes == b.axes;
    };
    const std::vector<StridedCopy>& copies = getCopies(first);
    return std::equal(copies.begin(), copies.end(), getCopies(second).begin(), getCopies(second).end(), isSame) &&
           hasSameElementSize(first, second) &&
           first.outputs[0].type.storedBytes() == second.outputs[0].type.storedBytes();
}

// Makes the consumers of later copies that equal `node` read its output.
void mergeDuplicates(Graph& graph, const Node& node) {
    for (Node* other : graph.getConsumers(node.inputs[0].value)) {
        if (other->position > node.position && other->as<CopyNode>() != nullptr && isSameCopy(node, *other) &&
            graph.isMovable(*other) && graph.values[other->outputs[0].value].isIntermediate) {
            const ValueId duplicate = other->outputs[0].value;
            graph.eraseNode(*other);
            graph.replaceAllUses(duplicate, node.outputs[0].value);
        }
    }
}

// Returns the index in `inputs` of an operand of the same value, and of at least the same size.
BufferId addInput(std::vector<Operand>& inputs, const Operand& operand) {
    const auto found =
        std::find_if(inputs.begin(), inputs.end(), [&](const Operand& input) { return input.value == operand.value; });
    const auto index = static_cast<BufferId>(found - inputs.begin());
    if (found == inputs.end()) {
        inputs.push_back(operand);
    } else if (found->type.storedBytes() < operand.type.storedBytes()) {
        *found = operand;
    }
    return index;
}

// Returns `consumer` with its reads of the output of `producer` replaced by reads of that node's inputs.
std::optional<Node> composeNodes(const Node& producer, const Node& consumer) {
    std::vector<Operand> inputs;
    std::vector<StridedCopy> copies;
    const auto addCopy = [&](StridedCopy copy, const Node& node) {
        copy.source = addInput(inputs, node.inputs[copy.source]);
        copies.push_back(std::move(copy));
    };
    for (const StridedCopy& second : getCopies(consumer)) {
        if (consumer.inputs[second.source].value != producer.outputs[0].value) {
            addCopy(second, consumer);
            continue;
        }
        std::vector<StridedCopy> composed;
        for (const StridedCopy& first : getCopies(producer)) {
            if (!composeCopies(first, second, composed) || copies.size() + composed.size() > 4 * kMaxCopies) {
                return std::nullopt;
            }
        }
        for (StridedCopy& copy : composed) {
            addCopy(std::move(copy), producer);
        }
    }
    copies = mergeCopies(std::move(copies));
    if (copies.empty() || copies.size() > kMaxCopies) {
        return std::nullopt;
    }
    return Node{CopyNode{std::move(copies)}, std::move(inputs), consumer.outputs};
}

// A copy is free if it runs only once, or will become an alias.
int64_t estimateCost(const Graph& graph, const Node& node, const CostModel& costModel) {
    const Value& output = graph.values[node.outputs[0].value];
    const StridedCopy* copy = node.getSoleCopy();
    const bool isFree = output.isConstant || (output.isIntermediate && copy != nullptr && copy->isIdentity());
    Plan plan(makeProblem(node, costModel.device));
    return isFree ? 0 : planCopyNode(plan, getCopies(node), node.outputs[0].type);
}

// Composes `node` into all its consumers if that costs less than `node` does, and otherwise into each that it does not
// make slower.
void composeIntoConsumers(Graph& graph, const Node& node, const CostModel& costModel) {
    struct Candidate {
        Node* consumer;
        Node composed;
        int64_t addedCost;
    };

    const std::vector<Node*> consumers = graph.getConsumers(node.outputs[0].value);
    std::vector<Candidate> candidates;
    int64_t totalAddedCost = 0;
    for (Node* consumer : consumers) {
        const bool isComposable = isMovableCopy(graph, *consumer) && hasSameElementSize(node, *consumer);
        if (std::optional<Node> composed = isComposable ? composeNodes(node, *consumer) : std::nullopt) {
            const int64_t added = estimateCost(graph, *composed, costModel) - estimateCost(graph, *consumer, costModel);
            candidates.push_back({consumer, std::move(*composed), added});
            totalAddedCost += std::max<int64_t>(added, 0);
        }
    }
    const bool becomesUnused = graph.values[node.outputs[0].value].isIntermediate &&
                               candidates.size() == consumers.size() &&
                               totalAddedCost <= estimateCost(graph, node, costModel);
    for (auto& [consumer, composed, addedCost] : candidates) {
        if (becomesUnused || addedCost <= 0) {
            graph.replaceNode(*consumer, std::move(composed));
        }
    }
}

bool isUnused(const Graph& graph, const Node& node) {
    const auto isDead = [&](const Operand& output) {
        return graph.values[output.value].isIntermediate && graph.values[output.value].consumers.empty();
    };
    return !node.outputs.empty() && !node.isInPlace() && std::all_of(node.outputs.begin(), node.outputs.end(), isDead);
}

void eraseUnusedNodes(Graph& graph) {
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        if (isUnused(graph, *node)) {
            graph.eraseNode(*node);
        }
    }
}

}  // namespace

void eliminateCopies(Graph& graph, const CostModel& costModel) {
    eraseUnusedNodes(graph);
    for (Node& node : graph.nodes) {
        if (isMovableCopy(graph, node) && !aliasIdentity(graph, node)) {
            mergeDuplicates(graph, node);
            composeIntoConsumers(graph, node, costModel);
        }
    }
    eraseUnusedNodes(graph);
}

}  // namespace MNN::CUDA::inline opgen
