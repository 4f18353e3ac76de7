#include "PassTestSupport.hpp"

namespace {

struct Layer {
    ConvRequest request = {};
    Ints weightShape = {16, 8, 1, 1};
    bool isConstant = true;
};

// Convolutions of @0.
Graph buildLayers(const std::vector<Layer>& layers) {
    GraphBuilder builder;
    const ValueId image = builder.addInput(makePacked({1, 8, 4, 4}));
    std::vector<ValueId> outputs;
    for (const Layer& layer : layers) {
        const ValueId weights =
            builder.addInput({DataType::Float32, Layout::Packed, layer.weightShape, layer.isConstant});
        const ValueId bias = builder.addInput(makeDense({layer.weightShape[layer.weightShape.size() == 3]}));
        outputs.push_back(builder.addConv({image, weights, bias}, layer.request));
    }
    return builder.build(outputs);
}

}  // namespace

TEST_CASE("up to three convolutions of one input share a node") {
    Graph graph = buildLayers({{}, {}, {}, {}});
    const std::string type = ": f32[1, 16, 4, 4]{nc4hw4}";
    CHECK(runPass(fuseHorizontal, graph) == "@3" + type + ", @6" + type + ", @9" + type +
                                                " = conv(@0, @1, @2, @4, @5, @7, @8)\n@12" + type +
                                                " = conv(@0, @10, @11)\n");
}

TEST_CASE("convolutions that differ in more than their weights stay apart") {
    Layer other;
    SUBCASE("output channels") {
        other.weightShape[0] = 24;
    }
    SUBCASE("clamp") {
        other.request.low = 0;
    }
    SUBCASE("padding, with the same output shape") {
        other.request.top = 1;
        other.request.bottom = -1;
    }
    CHECK_FALSE(modifies(fuseHorizontal, buildLayers({{}, other})));
}

TEST_CASE("some convolutions are never fused") {
    Layer layer;
    SUBCASE("weights that a node may compute") {
        layer.isConstant = false;
    }
    SUBCASE("depthwise") {
        layer.weightShape = {1, 8, 1};
    }
    SUBCASE("groups that need a staging copy") {
        layer.weightShape = {16, 2, 1, 1};
    }
    CHECK_FALSE(modifies(fuseHorizontal, buildLayers({layer, layer})));
}

TEST_CASE("an output that is also written elsewhere is not written earlier") {
    CHECK_FALSE(modifies(fuseHorizontal, withSecondDefinition(buildLayers({{}, {}}), 6)));
}

TEST_CASE("convolutions are not taken from the library") {
    CHECK_FALSE(modifies(fuseHorizontal, buildLayers({{}, {}}), {kTensorCoreDevice, &kPlainGemmLibrary}));
}

TEST_CASE("convolutions are fused in execution order, whatever the order of the use list") {
    Graph graph = buildLayers({{}, {}, {}, {}});
    std::reverse(graph.values[0].consumers.begin(), graph.values[0].consumers.end());
    CHECK(runPass(fuseHorizontal, graph).find("conv(@0, @1, @2, @4, @5, @7, @8)") != std::string::npos);
}

TEST_CASE("a fused launch binds the weights, the bias and the output of each convolution") {
    Graph graph = buildLayers({{}, {}, {}});
    runPass(fuseHorizontal, graph);
    Program program;
    REQUIRE(lowerGraph(graph, {kTensorCoreDevice}, program).reason == "");
    const Launch& launch = program.steps[0].launches.at(0);
    for (int index = 0; index < 3; ++index) {
        const size_t offset = index * sizeof(GemmKernelParams::targets[0]);
        CHECK(getBoundBuffer(launch, offset + offsetof(GemmKernelParams, targets[0].weights)) == 3 * index + 1);
        CHECK(getBoundBuffer(launch, offset + offsetof(GemmKernelParams, targets[0].bias)) == 3 * index + 2);
        CHECK(getBoundBuffer(launch, offset + offsetof(GemmKernelParams, targets[0].output)) == 3 * index + 3);
    }
}
