#include "PassTestSupport.hpp"

namespace {

struct Split {
    int64_t groupCount = 2;
    int64_t width = 40;
    int64_t sliceStep = width;
    float lastLow = -INFINITY;
    bool exposesGroup = false;
};

ValueId addResidentConv(GraphBuilder& builder, ValueId image, const Ints& weightShape, const ConvRequest& request) {
    const DataType dtype = builder.getType(image).dtype;
    const ValueId weights = builder.addConstant({dtype, Layout::Packed, weightShape, true});
    const ValueId bias = builder.addConstant(makeDense({getOutputChannelCount(builder.getType(weights))}, dtype));
    return builder.addConv({image, weights, bias}, request);
}

// Slices of @0, a pointwise convolution of each, and their concatenation.
Graph buildSplit(const Split& split) {
    GraphBuilder builder;
    const TensorType part = makePacked({1, split.width, 2, 3});
    const TensorType whole = makePacked({1, split.groupCount * split.width, 2, 3});
    const ValueId image = builder.addInput(whole);
    std::vector<ValueId> results;
    CopyNode concatenation;
    for (int group = 0; group < split.groupCount; ++group) {
        StridedCopy slice = makeStridedCopy(0, part.shape, whole.strides(), part.strides());
        slice.sourceOffset = group * split.sliceStep;
        ConvRequest request;
        request.low = group + 1 == split.groupCount ? split.lastLow : request.low;
        const ValueId input = builder.addNode(CopyNode{{slice}}, {image}, part);
        results.push_back(addResidentConv(builder, input, {split.width, split.width, 1, 1}, request));
        concatenation.copies.push_back(makeTensorCopy(group, part, whole));
        concatenation.copies.back().targetOffset = group * split.width;
    }
    const ValueId output = builder.addElementwise("op", {builder.addNode(concatenation, results, whole)});
    return builder.build(split.exposesGroup ? std::vector{output, results[0]} : std::vector{output});
}

std::vector<const Node*> listRunNodes(const Graph& graph) {
    std::vector<const Node*> nodes;
    for (const Node& node : graph.nodes) {
        if (!node.outputs.empty() && !graph.values[node.outputs[0].value].isConstant) {
            nodes.push_back(&node);
        }
    }
    return nodes;
}

}  // namespace

TEST_CASE("slices, convolutions and a concatenation become one convolution") {
    Graph graph = buildSplit({});
    CHECK(runPass(rejoinGroups, graph) ==
          "%12: f32[80, 40, 1, 1]{nc4hw4} = copy(@2, @6) #0[1600, 1, 1] #1[1600, 1, 1]->1600\n"
          "%13: f32[80] = copy(@3, @7) #0[40, 1, 1] #1[40, 1, 1]->40\n"
          "%11: f32[1, 80, 2, 3]{nc4hw4} = conv(@0, %12, %13)\n"
          "@10: f32[1, 80, 2, 3]{nc4hw4} = map(%11) op(#0)\n");
}

TEST_CASE("overlapping slices leave one copy") {
    Graph graph = buildSplit({2, 40, 24});
    runPass(rejoinGroups, graph);
    const std::vector<const Node*> nodes = listRunNodes(graph);
    REQUIRE(nodes.size() == 3);
    CHECK(formatAxes(*nodes[0]->getSoleCopy()) == "[6, 80, 80][2, 24, 40][40, 1, 1]");
}

TEST_CASE("narrow groups are joined into blocks") {
    Graph graph = buildSplit({16, 4});
    runPass(rejoinGroups, graph);
    const std::vector<const Node*> nodes = listRunNodes(graph);
    REQUIRE(nodes.size() == 2);
    CHECK(nodes[0]->inputs[1].type.shape == Ints{64, 32, 1, 1});
}

TEST_CASE("groups that differ, or that have another consumer, stay apart") {
    Split split;
    SUBCASE("clamp") {
        split.lastLow = 0;
    }
    SUBCASE("output") {
        split.exposesGroup = true;
    }
    CHECK_FALSE(modifies(rejoinGroups, buildSplit(split)));
}

TEST_CASE("narrow groups that arrive unsplit get block-diagonal weights") {
    GraphBuilder builder;
    const ValueId image = builder.addInput(makePacked({1, 6, 2, 2}));
    Graph graph = builder.build({addResidentConv(builder, image, {4, 3, 1, 1}, {})});
    CHECK(runPass(rejoinGroups, graph) ==
          "%4: f32[4, 6, 1, 1]{nc4hw4} = copy(@1) #0[2, 16, 19][2, 8, 8][3, 1, 1]\n"
          "@3: f32[1, 4, 2, 2]{nc4hw4} = conv(@0, %4, @2)\n");
}

TEST_CASE("sums of depthwise convolutions become one convolution") {
    const TensorType whole = makePacked({1, 16, 2, 3});
    const TensorType part = makePacked({1, 8, 2, 3});
    GraphBuilder builder;
    const ValueId image = builder.addInput(whole);
    std::vector<ValueId> slices;
    std::vector<ValueId> sums;
    CopyNode stack;
    for (int channel = 0; channel < 2; ++channel) {
        slices.push_back(builder.addNode(CopyNode{{{0, channel, 0, {{48, 2, 1}}}}}, {image}, part));
    }
    for (int channel = 0; channel < 2; ++channel) {
        sums.push_back(builder.addElementwise(
            FusionRole{FusionKind::Sum},
            {addResidentConv(builder, slices[0], {1, 8, 1}, {}), addResidentConv(builder, slices[1], {1, 8, 1}, {})}));
        stack.copies.push_back({channel, 0, channel, {{48, 1, 2}}});
    }
    Graph graph = builder.build({builder.addElementwise("op", {builder.addNode(stack, sums, whole)})});
    runPass(rejoinGroups, graph);
    const std::vector<const Node*> nodes = listRunNodes(graph);
    REQUIRE(nodes.size() == 2);
    CHECK(nodes[0]->inputs[0].value == image);
    CHECK(nodes[0]->inputs[1].type.shape == Ints{16, 16, 1, 1});
}

TEST_CASE("a block is as wide as a tile, and aligned to vectors") {
    const auto choose = [](int64_t groups, int64_t width, const DeviceLimits& device) {
        return chooseGroupsPerBlock(makePacked({groups * width, width, 3, 3}, DataType::Float16), groups, device);
    };
    CHECK(choose(32, 4, kTensorCoreDevice) == 16);
    CHECK(choose(32, 4, kSimtDevice) == 8);
    CHECK(choose(16, 48, kTensorCoreDevice) == 1);
    CHECK(choose(8, 36, kTensorCoreDevice) == 2);
    CHECK(choose(3, 20, kTensorCoreDevice) == 3);
    CHECK(choose(13, 8, kTensorCoreDevice) == 1);
    CHECK(choose(4, 50, kTensorCoreDevice) == 1);
}
