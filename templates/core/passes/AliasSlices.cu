// Concatenates and splits in place: allocates the parts of a concatenation inside it, and a slice inside its source.
//
// The pass first decides where each value is allocated, and only then edits the operands. Afterwards a value may have
// several producers, which write disjoint slices of it.
#include <utility>

#include "core/passes/Lower.hpp"
#include "core/passes/LowerSlices.hpp"
#include "plan/copy/CopyComposition.hpp"
#include "plan/copy/CopyNodePlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// A value is allocated as `slice` of `root`, which is allocated on its own.
struct Alias {
    ValueId root;
    Slice slice = {};
};

using Aliases = std::map<ValueId, Alias>;

// If `view` fills `count` stored elements with rows of its source, returns those rows. Each includes the padding that
// `view` skips.
std::optional<Slice> matchSlice(const StridedCopy& view, int64_t count) {
    const bool hasRowAxis = view.axes.back().source == 1 && view.axes.back().target == 1;
    const size_t outerRank = view.axes.size() - hasRowAxis;
    if (view.targetOffset != 0 || outerRank > 1) {
        return std::nullopt;
    }
    const StridedAxis rows = outerRank == 1 ? view.axes[0] : StridedAxis{1, count, count};
    if (rows.size * rows.target != count || rows.source < rows.target) {
        return std::nullopt;
    }
    return rows.source == rows.target ? Slice{view.sourceOffset} : Slice{view.sourceOffset, rows.target, rows.source};
}

// The copy from `slice` to the `count` elements that it holds.
StridedCopy makeSliceView(const Slice& slice, int64_t count) {
    const int64_t rowLength = slice.pitch != 0 ? slice.rowLength : count;
    return simplifyCopy({0, slice.offset, 0, {{count / rowLength, slice.pitch, rowLength}, {rowLength, 1, 1}}});
}

// Whether a producer of the `count` elements of `slice`, of which `copy` takes some, would overwrite none of the
// other elements of `output` but its padding.
bool isExclusive(const Slice& slice, int64_t count, const StridedCopy& copy, const TensorType& output) {
    if (copy.writes() == count) {
        return true;
    }
    const int64_t pitch = output.isPacked() ? output.shape[1] + output.padding() : 0;
    const int64_t rowLength = slice.pitch != 0 ? slice.rowLength : pitch;
    return output.padding() > 0 && copy.axes[0].target == pitch && slice.offset % pitch + rowLength == pitch &&
           copy.writes() == count / rowLength * (rowLength - output.padding());
}

class SliceAllocator {
public:
    SliceAllocator(Graph& graph, const CostModel& costModel) : mGraph(graph), mCostModel(costModel) {}

    bool isConcatenation(const Node& node) const {
        const auto* copyNode = node.as<CopyNode>();
        return copyNode != nullptr && copyNode->copies.size() > 1 && mGraph.isMovable(node) &&
               countWrites(copyNode->copies) == node.outputs[0].type.count() &&
               !mGraph.values[node.outputs[0].value].isConstant;
    }

    // Aliases the output of a copy to its sources, if those form one slice of one root.
    bool aliasOutput(const Node& node) {
        const Operand& output = node.outputs[0];
        std::vector<StridedCopy> copies = node.as<CopyNode>()->copies;
        for (StridedCopy& copy : copies) {
            const Alias source = resolveAlias(node.inputs[copy.source].value);
            copy.source = source.root;
            if (!source.slice.mapOffsets(copy, Side::Source)) {
                return false;
            }
        }
        copies = mergeCopies(std::move(copies));
        const auto slice = copies.size() == 1 ? matchSlice(copies[0], output.type.storedCount()) : std::nullopt;
        return slice && isAliasable(output.value, output.type, {copies[0].source, *slice}) &&
               tryAliases({{output.value, {copies[0].source, *slice}}});
    }

    // Aliases the inputs of a concatenation to their parts of its output.
    void aliasInputs(Node& node) {
        Aliases parts;
        for (const StridedCopy& copy : node.as<CopyNode>()->copies) {
            const ValueId input = node.inputs[copy.source].value;
            if (const std::optional<Alias> part = findPart(node, copy)) {
                parts.emplace(input, *part);
            }
        }
        // The outputs of fused convolutions can only take a pitch together.
        Aliases candidates;
        for (const auto& [input, part] : parts) {
            if (!mGraph.values[input].isConstant && isAliasable(input, node.outputs[0].type, part)) {
                candidates.emplace(input, part);
            }
        }
        const bool aliasesAll = tryAliases(candidates);
        for (const auto& [input, part] : candidates) {
            if (aliasesAll || tryAliases({{input, part}})) {
                parts.erase(input);
            }
        }
        // Each hoisted copy is a launch, and each concatenation that it makes redundant saves one.
        const std::vector<Node*> nested = findNested(node, parts);
        if (nested.size() >= parts.size()) {
            for (const auto& [input, part] : parts) {
                hoistCopy(nested, input, part);
            }
        }
    }

    bool hasAliasedInputs(const Node& node) const {
        const auto isAliased = [&](const StridedCopy& copy) { return mAliases.count(node.inputs[copy.source].value); };
        const std::vector<StridedCopy>& copies = node.as<CopyNode>()->copies;
        return std::all_of(copies.begin(), copies.end(), isAliased);
    }

    void rewriteGraph() {
        for (Node* node : findUsers(mAliases)) {
            mGraph.replaceNode(*node, rewriteNode(*node));
        }
    }

private:
    Alias resolveAlias(ValueId value) const {
        const auto found = mAliases.find(value);
        return found != mAliases.end() ? found->second : Alias{value};
    }

    // Returns where a concatenation stores the whole source of `copy`.
    std::optional<Alias> findPart(const Node& node, const StridedCopy& copy) const {
        const Operand& output = node.outputs[0];
        const int64_t count = node.inputs[copy.source].type.storedCount();
        std::optional<Slice> slice = matchSlice(invertCopy(copy), count);
        // Elements of the source that `copy` omits would be overwritten as the padding of the output.
        if (!slice || copy.writes() < mGraph.values[node.inputs[copy.source].value].type.count() ||
            !isExclusive(*slice, count, copy, output.type) ||
            node.inputs[copy.source].type.storedBytes() !=
                mGraph.values[node.inputs[copy.source].value].type.storedBytes()) {
            return std::nullopt;
        }
        const Alias whole = resolveAlias(output.value);
        StridedCopy view = makeSliceView(*slice, count);
        slice = whole.slice.mapOffsets(view, Side::Source) ? matchSlice(view, count) : std::nullopt;
        return slice && isAligned(*slice, output.type) ? std::optional<Alias>({whole.root, *slice}) : std::nullopt;
    }

    static bool isAligned(const Slice& slice, const TensorType& type) {
        return (slice.offset | slice.rowLength | slice.pitch) * getElementSize(type.dtype) % kVectorBytes == 0;
    }

    std::vector<Node*> findUsers(const Aliases& aliases) const {
        std::vector<Node*> users;
        for (const auto& [id, alias] : aliases) {
            const Value& value = mGraph.values[id];
            users.insert(users.end(), value.producers.begin(), value.producers.end());
            users.insert(users.end(), value.consumers.begin(), value.consumers.end());
        }
        return sortNodes(std::move(users));
    }

    // The slice is in elements of the size of those of `copyType`.
    bool isAliasable(ValueId id, const TensorType& copyType, const Alias& alias) const {
        const Value& value = mGraph.values[id];
        const int elementBytes = getElementSize(copyType.dtype);
        const int64_t span = alias.slice.getSpan(value.type.storedBytes() / elementBytes);
        bool result = value.isIntermediate && mAliases.count(id) == 0 && isAligned(alias.slice, copyType) &&
                      (alias.slice.offset + span) * elementBytes <= mGraph.values[alias.root].type.storedBytes();
        for (const Node* user : findUsers({{id, alias}})) {
            forEachUse(*user, [&](const Operand& operand, bool) {
                result = result && (operand.value != id || (getElementSize(operand.type.dtype) == elementBytes &&
                                                            operand.type.storedBytes() <= value.type.storedBytes()));
            });
        }
        return result;
    }

    // Adds all of `aliases`, or none if a node could not take them or would lose its library call.
    bool tryAliases(const Aliases& aliases) {
        mAliases.insert(aliases.begin(), aliases.end());
        const std::vector<Node*> users = findUsers(aliases);
        const bool isSupported = std::all_of(users.begin(), users.end(), [&](const Node* node) {
            const Node sliced = rewriteNode(*node);
            return !hasPitch(sliced) || mCostModel.isFusionProfitable(*node, sliced);
        });
        for (auto alias = aliases.begin(); !isSupported && alias != aliases.end(); ++alias) {
            mAliases.erase(alias->first);
        }
        return isSupported;
    }

    // Returns `node`, and the smaller concatenations that would be slices of it if `parts` could be aliased.
    std::vector<Node*> findNested(Node& node, const Aliases& parts) const {
        std::vector<Node*> nested = {&node};
        if (!parts.empty()) {
            SliceAllocator trial = *this;
            for (const auto& [input, part] : parts) {
                trial.mAliases.insert_or_assign(input, part);
            }
            for (Node* user : findUsers(parts)) {
                if (isConcatenation(*user) && user->outputs[0].type.count() < node.outputs[0].type.count() &&
                    trial.aliasOutput(*user)) {
                    nested.push_back(user);
                }
            }
        }
        return sortNodes(std::move(nested));
    }

    // If several of the `nested` concatenations read `input`, copies it to its `part` once, before the first.
    void hoistCopy(const std::vector<Node*>& nested, ValueId input, const Alias& part) {
        const auto isInput = [&](const Operand& operand) { return operand.value == input; };
        std::vector<Node*> readers;
        std::copy_if(nested.begin(), nested.end(), std::back_inserter(readers),
                     [&](const Node* node) { return std::any_of(node->inputs.begin(), node->inputs.end(), isInput); });
        if (readers.size() < 2) {
            return;
        }
        const TensorType& stored = mGraph.values[input].type;
        const TensorType type = {stored.dtype, Layout::Dense, {stored.storedCount()}};
        const ValueId copy = mGraph.addValue({type, true, false});
        mGraph.insertNode(*readers[0], {CopyNode{{makeTensorCopy(0, type, type)}}, {{input, type}}, {{copy, type}}});
        for (Node* reader : readers) {
            Node redirected = *reader;
            for (Operand& operand : redirected.inputs) {
                operand.value = isInput(operand) ? copy : operand.value;
            }
            mGraph.replaceNode(*reader, std::move(redirected));
        }
        if (isAliasable(copy, readers[0]->outputs[0].type, part)) {
            tryAliases({{copy, part}});
        }
    }

    bool isInPlace(const Node& node, StridedCopy copy) const {
        const Alias source = resolveAlias(node.inputs[copy.source].value);
        const Alias target = resolveAlias(node.outputs[0].value);
        if (source.root != target.root || !source.slice.mapOffsets(copy, Side::Source) ||
            !target.slice.mapOffsets(copy, Side::Target)) {
            return false;
        }
        copy.sourceOffset -= std::exchange(copy.targetOffset, 0);
        return copy.isIdentity();
    }

    // Returns an erased node for a copy that has nothing left to do.
    Node rewriteNode(const Node& original) const {
        Node node = original;
        if (auto* copyNode = std::get_if<CopyNode>(&node.kind)) {
            std::vector<StridedCopy>& copies = copyNode->copies;
            const auto isRedundant = [&](const StridedCopy& copy) { return isInPlace(original, copy); };
            const bool isFull = countWrites(copies) >= node.outputs[0].type.count();
            const auto end = isFull ? std::remove_if(copies.begin(), copies.end(), isRedundant) : copies.end();
            node.isPartial = end != copies.end();
            copies.erase(end, copies.end());
            if (copies.empty()) {
                return {};
            }
        }
        for (auto* operands : {&node.inputs, &node.outputs}) {
            for (Operand& operand : *operands) {
                const Alias alias = resolveAlias(operand.value);
                operand = {alias.root, operand.type, alias.slice};
            }
        }
        // These are lowered from their kind, and then may need other scratch.
        if ((node.as<CopyNode>() || node.as<GemmNode>()) && (node.isPartial || hasPitch(node))) {
            node.plan = nullptr;
            node.scratch.clear();
        }
        return node;
    }

    Graph& mGraph;
    const CostModel& mCostModel;
    Aliases mAliases;
};

}  // namespace

void aliasSlices(Graph& graph, const CostModel& costModel) {
    SliceAllocator allocator(graph, costModel);
    std::vector<Node*> concatenations;
    for (Node& node : graph.nodes) {
        if (allocator.isConcatenation(node)) {
            concatenations.push_back(&node);
        }
    }
    // A concatenation can only be a part of a larger one, so in this order no root is aliased later.
    std::stable_sort(concatenations.begin(), concatenations.end(),
                     [](Node* a, Node* b) { return a->outputs[0].type.count() > b->outputs[0].type.count(); });
    for (Node* node : concatenations) {
        if (!allocator.hasAliasedInputs(*node) || !allocator.aliasOutput(*node)) {
            allocator.aliasInputs(*node);
        }
    }
    for (const Node& node : graph.nodes) {
        if (node.getSoleCopy() != nullptr && graph.isMovable(node)) {
            allocator.aliasOutput(node);
        }
    }
    allocator.rewriteGraph();
}

}  // namespace MNN::CUDA::inline opgen
