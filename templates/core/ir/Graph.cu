#include "core/ir/Graph.hpp"

#include <utility>

namespace MNN::CUDA::inline opgen {

namespace {

// Leaves positions free for inserted nodes.
constexpr size_t kPositionStep = 1 << 16;

}  // namespace

int64_t Slice::getSpan(int64_t count) const {
    return pitch == 0 || count == 0 ? count : (count - 1) / rowLength * (pitch - rowLength) + count;
}

bool Slice::mapOffsets(StridedCopy& copy, Side side) const {
    if (pitch == 0) {
        (side == Side::Source ? copy.sourceOffset : copy.targetOffset) += offset;
        return true;
    }
    return composeLayout(copy, side, {kNoBuffer, offset, 0, {{kMaxElements, pitch, rowLength}, {rowLength, 1, 1}}});
}

const StridedCopy* Node::getSoleCopy() const {
    const auto* node = as<CopyNode>();
    const bool isSole =
        node != nullptr && node->copies.size() == 1 && node->copies[0].writes() >= outputs[0].type.count();
    return isSole ? &node->copies[0] : nullptr;
}

ValueId Graph::addValue(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size()) - 1;
}

Node& Graph::appendNode(Node node) {
    node.position = (nodes.empty() ? 0 : nodes.back().position) + kPositionStep;
    linkUses(nodes.emplace_back(std::move(node)));
    nodes.back().iterator = std::prev(nodes.end());
    return nodes.back();
}

Node& Graph::insertNode(Node& next, Node node) {
    const auto iterator = nodes.insert(next.iterator, std::move(node));
    const size_t previous = iterator == nodes.begin() ? 0 : std::prev(iterator)->position;
    iterator->iterator = iterator;
    iterator->label = next.label;
    iterator->position = previous + (next.position - previous) / 2;
    if (iterator->position == previous) {
        size_t position = 0;
        for (Node& each : nodes) {
            each.position = position += kPositionStep;
        }
    }
    linkUses(*iterator);
    isModified = true;
    return *iterator;
}

Operand Graph::insertNode(Node& next, NodeKind kind, std::vector<Operand> inputs, const TensorType& outputType) {
    const auto isConstant = [&](const Operand& input) { return values[input.value].isConstant; };
    const Value value = {outputType, true, false, Value::kNoSlot,
                         std::all_of(inputs.begin(), inputs.end(), isConstant)};
    return insertNode(next, {std::move(kind), std::move(inputs), {{addValue(value), outputType}}}).outputs[0];
}

Operand Graph::getOperand(const Node& node, BufferId buffer) const {
    if (static_cast<size_t>(buffer) < node.inputs.size()) {
        return node.inputs[buffer];
    }
    const ValueId value = node.scratch[buffer - node.inputs.size() - node.outputs.size()];
    return {value, values[value].type};
}

bool Graph::hasSingleDefinition(ValueId value) const {
    return values[value].producers.size() + values[value].isLiveIn <= 1;
}

bool Graph::isMovable(const Node& node) const {
    bool result = true;
    forEachUse(node, [&](const Operand& operand, bool) { result = result && hasSingleDefinition(operand.value); });
    return result;
}

std::vector<Node*> Graph::getConsumers(ValueId value) const {
    return sortNodes(values[value].consumers);
}

Node* Graph::getSoleProducer(ValueId value) const {
    const auto& [type, isIntermediate, isLiveIn, slot, isConstant, scalar, producers, consumers] = values[value];
    if (!isIntermediate || producers.size() != 1 || consumers.empty()) {
        return nullptr;
    }
    // A copy uses its source once for each of MNN's regions, and an expression may have several views of it.
    const auto isFirst = [first = consumers[0]](Node* node) {
        return node == first && (node->as<CopyNode>() || node->as<ElementwiseNode>());
    };
    const bool hasOneConsumer = std::all_of(consumers.begin() + 1, consumers.end(), isFirst);
    return hasOneConsumer && isMovable(*producers[0]) && isMovable(*consumers[0]) ? producers[0] : nullptr;
}

Node* Graph::getSoleConsumer(ValueId value) const {
    return getSoleProducer(value) != nullptr ? values[value].consumers[0] : nullptr;
}

void Graph::replaceAllUses(ValueId from, ValueId to) {
    for (const auto uses : {&Value::consumers, &Value::producers}) {
        for (Node* node : std::exchange(values[from].*uses, {})) {
            for (auto* operands : {&node->inputs, &node->outputs}) {
                for (Operand& operand : *operands) {
                    operand.value = operand.value == from ? to : operand.value;
                }
            }
            (values[to].*uses).push_back(node);
        }
    }
    isModified = true;
}

void Graph::replaceNode(Node& node, Node replacement) {
    forEachUse(node, [&](const Operand& operand, bool isWrite) {
        std::vector<Node*>& uses = isWrite ? values[operand.value].producers : values[operand.value].consumers;
        uses.erase(std::find(uses.begin(), uses.end(), &node));
    });
    replacement.label = node.label;
    replacement.position = node.position;
    replacement.iterator = node.iterator;
    linkUses(node = std::move(replacement));
    isModified = true;
}

void Graph::eraseNode(Node& node) {
    replaceNode(node, {});
}

void Graph::linkUses(Node& node) {
    forEachUse(node, [&](const Operand& operand, bool isWrite) {
        (isWrite ? values[operand.value].producers : values[operand.value].consumers).push_back(&node);
    });
}

std::vector<Node*> sortNodes(std::vector<Node*> nodes) {
    std::sort(nodes.begin(), nodes.end(), [](Node* a, Node* b) { return a->position < b->position; });
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    return nodes;
}

bool hasSameLayout(const TensorType& first, const TensorType& second) {
    return first.isFlat() && second.isFlat() ? first.count() == second.count()
                                             : first.isPacked() == second.isPacked() && first.shape == second.shape;
}

}  // namespace MNN::CUDA::inline opgen
