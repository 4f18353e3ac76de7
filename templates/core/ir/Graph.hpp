// The typed graph of one run: nodes in execution order, over values with use lists. Passes edit it through the
// methods of Graph, which keep those lists current.
#pragma once

#include <list>
#include <string_view>

#include "plan/NodeKind.hpp"

namespace MNN::CUDA::inline opgen {

using ValueId = int;

// The part of a value that holds an operand's stored elements. In those elements, and aligned to vectors.
struct Slice {
    int64_t offset = 0;
    int64_t rowLength = 0;  // both are 0 if the slice is contiguous
    int64_t pitch = 0;

    // From the first of `count` elements to after the last.
    int64_t getSpan(int64_t count) const;

    // Maps one `side` of `copy` from offsets in the operand to offsets in the value. Fails like composeLayout.
    bool mapOffsets(StridedCopy& copy, Side side) const;
};

// A use of a value. Its type may differ from the value's, which is how a reshape is represented.
struct Operand {
    ValueId value;
    TensorType type;
    Slice slice = {};  // set by aliasSlices, so no other pass sees one
};

struct Node {
    NodeKind kind;
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;  // empty if the node is erased

    // The op's own lowering, and the values for its scratch buffers. A node that a pass creates has neither.
    const Plan* plan = nullptr;
    std::vector<ValueId> scratch = {};

    std::string_view label = {};
    size_t position = 0;  // increases in execution order
    std::list<Node>::iterator iterator = {};

    bool isPartial = false;  // a copy that leaves the other elements of its output to the nodes that write slices of it

    template <typename Kind>
    const Kind* as() const {
        return std::get_if<Kind>(&kind);
    }

    // Returns the copy of a CopyNode that has only one, if that writes the whole output. Otherwise null.
    const StridedCopy* getSoleCopy() const;

    // Whether it may also write its inputs, and read its outputs.
    bool isInPlace() const {
        return plan != nullptr && plan->isInPlace;
    }
};

// A tensor, a constant or a scratch buffer. State is a value that is live-in and has a producer.
struct Value {
    static constexpr size_t kNoSlot = SIZE_MAX;

    TensorType type;
    bool isIntermediate;               // nothing outside the graph accesses it, so it may be moved or eliminated
    bool isLiveIn;                     // its contents before the first node matter
    size_t slot = kNoSlot;             // its index among the addresses of a run
    bool isConstant = false;           // the same in every run. The node that produces one runs only once
    std::optional<float> scalar = {};  // of a constant with one element, before it is rounded to its type
    std::vector<Node*> producers = {};
    std::vector<Node*> consumers = {};  // one entry for each use
};

class Graph {
public:
    Graph() = default;
    Graph(Graph&&) noexcept = default;

    ValueId addValue(Value value);
    Node& appendNode(Node node);

    // The new node takes the label of `next`. References to nodes stay valid, and references to values do not.
    Node& insertNode(Node& next, Node node);

    // Inserts a node before `next`, with a new intermediate as its output. That is constant if all `inputs` are.
    Operand insertNode(Node& next, NodeKind kind, std::vector<Operand> inputs, const TensorType& outputType);

    // Returns the node's input, or a constant in its scratch, that its kind refers to as `buffer`.
    Operand getOperand(const Node& node, BufferId buffer) const;

    // Whether every consumer sees the same contents, so that reads and the write may be moved.
    bool hasSingleDefinition(ValueId value) const;
    bool isMovable(const Node& node) const;  // whether that holds for all its operands

    // Each consumer once, in execution order.
    std::vector<Node*> getConsumers(ValueId value) const;

    // The two ends of an intermediate that passes from one movable node to one other. Otherwise null.
    Node* getSoleProducer(ValueId value) const;
    Node* getSoleConsumer(ValueId value) const;

    // Makes every producer and consumer of `from` use `to`. The types of the operands stay.
    void replaceAllUses(ValueId from, ValueId to);

    // The replacement takes over the position and the label. References to nodes stay valid.
    void replaceNode(Node& node, Node replacement);
    void eraseNode(Node& node);

    std::vector<Value> values;
    std::list<Node> nodes;
    bool isModified = false;

private:
    void linkUses(Node& node);
};

// Calls visit(operand, isWrite) for each entry that `node` has in the use lists.
template <typename Visit>
void forEachUse(const Node& node, Visit visit) {
    for (const Operand& input : node.inputs) {
        visit(input, false);
        if (node.isInPlace()) {
            visit(input, true);
        }
    }
    for (const Operand& output : node.outputs) {
        visit(output, true);
    }
}

// Returns each node once, in execution order.
std::vector<Node*> sortNodes(std::vector<Node*> nodes);

// Whether elements with the same stored offset correspond.
bool hasSameLayout(const TensorType& first, const TensorType& second);

// Returns the first violated invariant.
Status verifyGraph(const Graph& graph);

// One line for each node, such as "%2: f32[4, 8] = softmax(%1) [4, 8, 1]".
std::string printGraph(const Graph& graph);

}  // namespace MNN::CUDA::inline opgen
