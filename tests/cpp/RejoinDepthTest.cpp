#include "PassTestSupport.hpp"

namespace {

struct Taps {
    int64_t batch = 2;
    ConvDepth depth = {5, 5, 3, 1, 1, 1};
    Layout layout = Layout::Packed;
    float low = -INFINITY;
    int64_t lastShift = 0;  // in frames
};

// Copies of the frames of the volumes @0 for each tap, a convolution of each, and their sum.
Graph buildTaps(const Taps& taps) {
    const ConvDepth& depth = taps.depth;
    const TensorType volumes = {DataType::Float32, taps.layout, {taps.batch, 3, depth.extent, 2, 2}};
    const TensorType images = makePacked({taps.batch * depth.outputs, 3, 2, 2});
    const Ints strides = volumes.strides();
    GraphBuilder builder;
    const ValueId input = builder.addInput(volumes);
    ElementwiseNode sum;
    std::vector<ValueId> results;
    for (int tap = 0; tap < depth.taps; ++tap) {
        CopyNode frames;
        for (int64_t image = 0; image < images.shape[0]; ++image) {
            const int64_t z = image % depth.outputs * depth.stride + tap * depth.dilation - depth.padBefore +
                              (tap + 1 == depth.taps ? taps.lastShift : 0);
            StridedCopy frame = makeStridedCopy(0, {3, 4}, {strides[1], strides[4]}, {1, 8});
            frame.sourceOffset = image / depth.outputs * strides[0] + z * strides[2];
            frame.targetOffset = image * images.strides()[0];
            frames.copies.insert(frames.copies.end(), z >= 0 && z < depth.extent, frame);
        }
        ConvRequest request;
        request.low = taps.low;
        const ValueId image = builder.addNode(frames, {input}, images);
        const ValueId weights = builder.addConstant({DataType::Float32, Layout::Packed, {8, 3, 1, 1}, true});
        results.push_back(builder.addConv({image, weights, builder.addConstant(makeDense({8}))}, request));
        const TensorType result = builder.getType(results.back());
        const int partialSum = sum.expression.root();
        const int load = sum.expression.addLoad(makeTensorCopy(tap, result, result), result.dtype);
        if (tap > 0) {
            sum.expression.addTerm(
                {Term::Kind::Operation, result.dtype, {}, "eltwise_sum", {partialSum, load}, {}, {FusionKind::Sum}});
        }
    }
    return builder.build({depth.taps > 1 ? builder.addNode(sum, results, builder.getType(results[0])) : results[0]});
}

// Returns the convolution that the pass leaves, which must have the expected depth axis.
Node rejoinTaps(const Taps& taps, Graph& graph) {
    runPass(rejoinDepth, graph);
    const Node& conv = graph.nodes.back();
    REQUIRE(conv.as<GemmNode>() != nullptr);
    ConvRequest expected;
    expected.depth = taps.depth;
    CHECK(listWindowSettings(std::get<ConvRequest>(conv.as<GemmNode>()->problem)) == listWindowSettings(expected));
    CHECK(conv.inputs[1].type.shape == Ints{8, 3, taps.depth.taps, 1});
    return conv;
}

}  // namespace

TEST_CASE("the taps of a 3-D convolution become one convolution of packed volumes") {
    Taps taps;
    SUBCASE("padding") {}
    SUBCASE("stride") {
        taps.depth = {6, 3, 3, 2, 1, 1};
    }
    SUBCASE("dilation") {
        taps.depth = {7, 5, 2, 1, 3, 1};
    }
    SUBCASE("one tap with a stride") {
        taps.depth = {5, 3, 1, 2, 1, 0};
    }
    Graph graph = buildTaps(taps);
    CHECK(rejoinTaps(taps, graph).inputs[0].value == 0);
    CHECK(graph.values[0].consumers.size() == 1);
}

TEST_CASE("dense volumes are packed by one copy") {
    Taps taps;
    taps.layout = Layout::Dense;
    Graph graph = buildTaps(taps);
    const Node* copy = graph.getSoleProducer(rejoinTaps(taps, graph).inputs[0].value);
    REQUIRE(copy != nullptr);
    CHECK(formatAxes(*copy->getSoleCopy()) == "[2, 60, 160][20, 1, 8][3, 20, 1]");
}

TEST_CASE("a sum of other convolutions is no 3-D convolution") {
    Taps taps;
    SUBCASE("each is clamped") {
        taps.low = 0;
    }
    SUBCASE("the taps are unevenly spaced") {
        taps.lastShift = 1;
    }
    Graph graph = buildTaps(taps);
    runPass(rejoinDepth, graph);
    CHECK(graph.nodes.back().as<ElementwiseNode>() != nullptr);
}
