// MNN's converter splits a grouped convolution into slices, one convolution for each group, and a concatenation. If a
// group has under four outputs, it instead makes a depthwise convolution for each pair of a group's input and output
// channels. This pass joins either form again, and then merges narrow groups into blocks with block-diagonal weights.
#include "core/passes/ConvRewriting.hpp"
#include "plan/copy/CopyComposition.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

constexpr int kChannelAxis = 1;

// Returns the type that depthwise `weights` have as [groups, 1, height, width]. Other weights keep theirs.
TensorType getGroupedType(TensorType weights) {
    if (isDepthwise(weights)) {
        weights.shape = {weights.shape[1], 1, weights.shape[0], weights.shape[2]};
    }
    return weights;
}

void replaceWeights(Graph& graph, Node& conv, const Operand& weights) {
    graph.replaceNode(conv, {conv.kind, {conv.inputs[0], weights, conv.inputs[2]}, conv.outputs});
}

// Returns the convolutions whose results `copy` reads, in sets of one shape.
std::vector<std::vector<Node*>> findPartSets(const Graph& graph, const Node& copy) {
    std::vector<Node*> convs;
    for (const Operand& input : copy.inputs) {
        const Value& value = graph.values[input.value];
        Node* producer = value.isIntermediate && value.producers.size() == 1 ? value.producers[0] : nullptr;
        if (getResidentConv(graph, producer) != nullptr) {
            convs.push_back(producer);
        }
    }
    std::vector<std::vector<Node*>> sets;
    for (Node* conv : sortNodes(std::move(convs))) {
        const auto set = std::find_if(sets.begin(), sets.end(),
                                      [&](const auto& each) { return haveSameShape(graph, *each[0], *conv); });
        (set != sets.end() ? *set : sets.emplace_back()).push_back(conv);
    }
    return sets;
}

// Returns the views that concatenate the inputs of `groups`, unless that adds a copy which replaces none.
std::optional<Views> joinInputs(const Graph& graph, const std::vector<Node*>& groups, const TensorType& joined) {
    Views views;
    size_t replacedCount = 0;
    for (size_t index = 0; index < groups.size(); ++index) {
        const Operand& input = groups[index]->inputs[0];
        const StridedCopy view = makePartView(input, joined, kChannelAxis, index, PartOrder::Consecutive);
        const Node* producer = graph.getSoleProducer(input.value);
        const bool isSlice = producer != nullptr && traceView(graph, view, joined.dtype, views);
        if (!isSlice) {
            views.push_back(view);
        }
        // Between two split convolutions, MNN drops the concatenation and the slices.
        replacedCount += isSlice || getResidentConv(graph, producer) != nullptr;
    }
    views = mergeCopies(std::move(views));
    // The first slice of a single pixel has become an alias.
    const bool isProfitable = !views.empty() && replacedCount + (views.size() == 1) >= groups.size();
    return isProfitable ? std::optional(std::move(views)) : std::nullopt;
}

// Returns the views with which each consumer of `groups` reads `joined` instead, if all of them are later copies.
std::optional<std::map<Node*, Views>> joinOutputs(const Graph& graph, const std::vector<Node*>& groups,
                                                  const Operand& joined, PartOrder order) {
    std::map<ValueId, StridedCopy> slices;
    std::vector<Node*> consumers;
    for (const Node* group : groups) {
        const Operand& output = group->outputs[0];
        StridedCopy slice = invertCopy(makePartView(output, joined.type, kChannelAxis, slices.size(), order));
        slice.source = joined.value;
        slices.emplace(output.value, std::move(slice));
        const std::vector<Node*>& readers = graph.values[output.value].consumers;
        consumers.insert(consumers.end(), readers.begin(), readers.end());
    }
    std::map<Node*, Views> views;
    for (Node* consumer : sortNodes(std::move(consumers))) {
        if (consumer->as<CopyNode>() == nullptr || consumer->position < groups.back()->position ||
            consumer->outputs[0].type.dtype != joined.type.dtype || !graph.isMovable(*consumer)) {
            return std::nullopt;
        }
        for (StridedCopy copy : consumer->as<CopyNode>()->copies) {
            copy.source = consumer->inputs[copy.source].value;
            if (const auto slice = slices.find(copy.source); slice == slices.end()) {
                views[consumer].push_back(std::move(copy));
            } else if (!composeCopies(slice->second, simplifyCopy(std::move(copy)), views[consumer])) {
                return std::nullopt;
            }
        }
    }
    return views;
}

// Erases the consumers of `value` that have become identity copies, so that rejoinDepth sees the convolution.
void aliasConsumers(Graph& graph, ValueId value) {
    for (Node* consumer : graph.getConsumers(value)) {
        const StridedCopy* copy = consumer->getSoleCopy();
        const ValueId output = consumer->outputs[0].value;
        if (copy != nullptr && copy->isIdentity() && graph.values[output].isIntermediate) {
            graph.eraseNode(*consumer);
            graph.replaceAllUses(output, value);
        }
    }
}

// Gives a depthwise convolution the weights of one with a group for each channel.
void expandDepthwise(Graph& graph, Node& conv) {
    const Operand weights = conv.inputs[1];
    if (isDepthwise(weights.type)) {
        const TensorType expanded = getGroupedType(weights.type);
        const Ints strides = expanded.strides();
        const StridedCopy view = makeStridedCopy(weights.value, weights.type.shape, weights.type.strides(),
                                                 {strides[2], strides[0], strides[3]});
        replaceWeights(graph, conv, gatherConstants(graph, {view}, expanded));
    }
}

// `parts` are either consecutive groups, or convolutions of one input that each give one channel of every group.
void joinParts(Graph& graph, const std::vector<Node*>& parts, const CostModel& costModel) {
    Node& last = *parts.back();
    Node joined = {last.kind, last.inputs, last.outputs};
    TensorType& image = joined.inputs[0].type;
    TensorType& weights = joined.inputs[1].type;
    const auto sharesInput = [&](const Node* part) { return part->inputs[0].value == last.inputs[0].value; };
    const bool isInterleaved = std::all_of(parts.begin(), parts.end(), sharesInput);
    const PartOrder order = isInterleaved ? PartOrder::Interleaved : PartOrder::Consecutive;
    const int64_t groupCount = getOutputChannelCount(weights);
    image = getJoinedType(image, kChannelAxis, isInterleaved ? 1 : parts.size());
    weights = getJoinedType(getGroupedType(weights), 0, parts.size());
    joined.inputs[2].type = getJoinedType(joined.inputs[2].type, 0, parts.size());
    joined.outputs[0] = {static_cast<ValueId>(graph.values.size()),
                         getJoinedType(last.outputs[0].type, kChannelAxis, parts.size())};
    const bool isGrouped = isInterleaved ? groupCount * weights.shape[1] == image.shape[1] &&
                                               chooseGroupsPerBlock(weights, groupCount, costModel.device) > 1
                                         : !isDepthwise(last.inputs[1].type);
    if (!isGrouped || !requireIndexable(makeProblem(joined, costModel.device)).ok()) {
        return;
    }
    auto inputViews =
        isInterleaved ? Views{makeTensorCopy(last.inputs[0].value, image, image)} : joinInputs(graph, parts, image);
    auto outputViews = inputViews ? joinOutputs(graph, parts, joined.outputs[0], order) : std::nullopt;
    if (!outputViews || !costModel.isSupported(joined)) {
        return;
    }
    const ValueId output = graph.addValue({joined.outputs[0].type, true, false});
    for (Node* part : parts) {
        expandDepthwise(graph, *part);
    }
    joined.inputs = {gatherViews(graph, last, std::move(*inputViews), image), joinConstants(graph, parts, 1, 0, order),
                     joinConstants(graph, parts, 2, 0, order)};
    graph.insertNode(last, std::move(joined));
    for (auto& [consumer, views] : *outputViews) {
        graph.replaceNode(*consumer, makeCopyNode(graph, std::move(views), consumer->outputs[0]));
    }
    aliasConsumers(graph, output);
    for (Node* part : parts) {
        eraseWithCopies(graph, *part);
    }
}

// The joined inputs of sums of depthwise convolutions, by the inputs of their summands.
using JoinedImages = std::map<std::vector<ValueId>, Operand>;

// Replaces depthwise convolutions that each read one channel of every group, and their `sum`, by one convolution.
void joinDepthwiseSum(Graph& graph, const ConvSum& sum, JoinedImages& images, const CostModel& costModel) {
    const std::vector<Node*>& parts = sum.convs;
    Node joined = {parts[0]->kind, parts[0]->inputs, parts[0]->outputs};
    TensorType& image = joined.inputs[0].type;
    TensorType& weights = joined.inputs[1].type;
    image = getJoinedType(image, kChannelAxis, parts.size());
    weights = getJoinedType(getGroupedType(weights), kChannelAxis, parts.size());
    if (!requireIndexable(makeProblem(joined, costModel.device)).ok() ||
        chooseGroupsPerBlock(weights, weights.shape[0], costModel.device) == 1) {
        return;
    }
    Views views;
    std::vector<ValueId> slices;
    for (const Node* part : parts) {
        const StridedCopy view =
            makePartView(part->inputs[0], image, kChannelAxis, slices.size(), PartOrder::Interleaved);
        slices.push_back(view.source);
        if (!traceView(graph, view, image.dtype, views)) {
            return;
        }
    }
    // Shifted frames, which rejoinDepth joins, are not adjacent channels of their source.
    views = mergeCopies(std::move(views));
    if (views.size() != 1 || views[0].axes.back().size % image.shape[1] != 0 || !costModel.isSupported(joined)) {
        return;
    }
    if (images.count(slices) == 0) {
        Node& firstSlice = *graph.values[slices[0]].producers[0];
        images.emplace(slices, gatherViews(graph, firstSlice, std::move(views), image));
    }
    for (Node* part : parts) {
        expandDepthwise(graph, *part);
    }
    joined.inputs[0] = images.at(slices);
    joined.inputs[1] = joinConstants(graph, parts, 1, kChannelAxis, PartOrder::Consecutive);
    replaceConvSum(graph, sum, std::move(joined));
}

// Each group's weights go to the diagonal of its block, and the rest is zero.
void mergeNarrowGroups(Graph& graph, Node& conv, const CostModel& costModel) {
    const Operand weights = conv.inputs[1];
    const Ints& shape = weights.type.shape;
    const int64_t groupCount = conv.inputs[0].type.shape[1] / shape[1];
    const int64_t blockGroups = chooseGroupsPerBlock(weights.type, groupCount, costModel.device);
    if (blockGroups == 1) {
        return;
    }
    const TensorType merged = getJoinedType(weights.type, kChannelAxis, blockGroups);
    const int64_t rows = shape[0] / groupCount;
    const Ints source = weights.type.strides();
    const Ints target = merged.strides();
    const StridedCopy view =
        makeStridedCopy(weights.value, {groupCount / blockGroups, blockGroups, rows, shape[1], shape[2], shape[3]},
                        {blockGroups * rows * source[0], rows * source[0], source[0], source[1], source[2], source[3]},
                        {blockGroups * rows * target[0], rows * target[0] + shape[1] * target[1], target[0], target[1],
                         target[2], target[3]});
    replaceWeights(graph, conv, gatherConstants(graph, {view}, merged));
}

}  // namespace

void rejoinGroups(Graph& graph, const CostModel& costModel) {
    JoinedImages images;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        const std::optional<ConvSum> sum = findConvSum(graph, *node);
        if (sum && sum->convs.size() > 1 && isDepthwise(sum->convs[0]->inputs[1].type)) {
            joinDepthwiseSum(graph, *sum, images, costModel);
        }
    }
    // In reverse order, the copy that joins the inputs of one convolution leads to the groups that produce them.
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        if (node->as<CopyNode>() != nullptr && node->inputs.size() > 1) {
            for (const std::vector<Node*>& parts : findPartSets(graph, *node)) {
                if (parts.size() > 1) {
                    joinParts(graph, parts, costModel);
                }
            }
        }
    }
    for (Node& node : graph.nodes) {
        if (getResidentConv(graph, &node) != nullptr && !isDepthwise(node.inputs[1].type)) {
            mergeNarrowGroups(graph, node, costModel);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
