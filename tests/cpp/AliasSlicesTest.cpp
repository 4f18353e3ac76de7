#include <regex>

#include "PassTestSupport.hpp"

namespace {

constexpr DataType kHalf = DataType::Float16;

struct ImageBuilder : GraphBuilder {
    ValueId addImage(int64_t channels) {
        return addInput(makePacked({1, channels, 4, 4}, kHalf));
    }

    ValueId addPointwise(ValueId image, int64_t channels) {
        return addConv({image, addInput({kHalf, Layout::Packed, {channels, getType(image).shape[1], 1, 1}, true})});
    }
};

// Also lowers the result. Leaves out the types, and the weights of convolutions.
std::string runAliasSlices(Graph graph, const CostModel& costModel = {kTensorCoreDevice}) {
    const std::string text = runPass(aliasSlices, graph, costModel);
    Program program;
    CHECK(lowerGraph(graph, costModel, program).reason == "");
    const std::string untyped = std::regex_replace(text, std::regex(R"(: f\d+\[[^\]]*\](\{nc4hw4\})?)"), "");
    return std::regex_replace(untyped, std::regex(R"((conv\(.*), @\d+\))"), "$1)");
}

}  // namespace

TEST_CASE("convolutions write the channels of a concatenation, which may be an output") {
    ImageBuilder builder;
    const ValueId image = builder.addImage(8);
    const ValueId joined = builder.addConcat({builder.addPointwise(image, 16), builder.addPointwise(image, 8)}, 1);
    Graph graph = builder.build({joined});
    runPass(aliasSlices, graph);
    Program program;
    REQUIRE(lowerGraph(graph, {kTensorCoreDevice}, program).ok());
    CHECK(program.steps[2].launches.empty());
    const Launch& launch = program.steps[1].launches.at(0);
    CHECK(getParams<GemmKernelParams>(launch).x.outputPitch == 24);
    CHECK(launch.bindings.back().buffer == joined);
    CHECK(launch.bindings.back().displacement == 32);
}

TEST_CASE("one buffer serves concatenations that are prefixes of each other") {
    ImageBuilder builder;
    std::vector<ValueId> parts = {builder.addImage(8)};
    ValueId joined = parts[0];
    for (int layer = 0; layer < 3; ++layer) {
        parts.push_back(builder.addPointwise(joined, 8));
        joined = builder.addConcat(parts, 1);
    }
    CHECK(runAliasSlices(builder.build({joined})) ==
          "@9+8[8, 32] = conv(@0)\n"
          "@9[8, 32] = copy(@0) #0[128, 1, 1]\n"
          "@9+16[8, 32] = conv(@9[16, 32])\n"
          "@9+24[8, 32] = conv(@9[24, 32])\n");
}

TEST_CASE("a slice of a part of a nested concatenation is a slice of the outermost") {
    ImageBuilder builder;
    const ValueId first = builder.addPointwise(builder.addImage(8), 16);
    const ValueId second = builder.addPointwise(builder.addSlice(first, 1, 8, 8), 8);
    const ValueId inner = builder.addConcat({first, second}, 1);
    const ValueId outer = builder.addConcat({builder.addPointwise(inner, 8), inner}, 1);
    CHECK(runAliasSlices(builder.build({outer})) ==
          "@9+8[16, 32] = conv(@0)\n"
          "@9+24[8, 32] = conv(@9+16[8, 32])\n"
          "@9[8, 32] = conv(@9+8[24, 32])\n");
}

TEST_CASE("only the last part may have padding, and a misaligned part is copied") {
    const auto build = [](int64_t firstChannels) {
        ImageBuilder builder;
        const ValueId image = builder.addImage(8);
        return builder.build(
            {builder.addConcat({builder.addPointwise(image, firstChannels), builder.addPointwise(image, 5)}, 1)});
    };
    CHECK(runAliasSlices(build(8)) == "@5[8, 16] = conv(@0)\n@5+8[8, 16] = conv(@0)\n");
    CHECK_FALSE(modifies(aliasSlices, build(6)));
}

TEST_CASE("any node takes a contiguous slice, but only some a pitch") {
    const auto build = [](int axis, int64_t start) {
        GraphBuilder builder;
        return builder.build(
            {builder.addSoftmax(builder.addSlice(builder.addInput(makeDense({8, 6})), axis, start, 4))});
    };
    Graph graph = build(0, 2);
    CHECK(runPass(aliasSlices, graph) == "@2: f32[4, 6] = softmax(@0+12: f32[4, 6]) [4, 6, 1]\n");
    CHECK_FALSE(modifies(aliasSlices, build(0, 1)));
    CHECK_FALSE(modifies(aliasSlices, build(1, 0)));
}

TEST_CASE("a part that cannot be aliased is copied alone") {
    ImageBuilder builder;
    const ValueId image = builder.addImage(8);
    const ValueId result = builder.addPointwise(image, 8);
    const ValueId joined = builder.addConcat({image, result}, 1);
    SUBCASE("an input") {
        CHECK(runAliasSlices(builder.build({joined})) ==
              "@3+8[8, 16] = conv(@0)\n@3 = copy(@0, @3+8[8, 16]) #0[16, 8, 16][8, 1, 1] partial\n");
    }
    SUBCASE("an output") {
        CHECK_FALSE(modifies(aliasSlices, builder.build({joined, result})));
    }
}

TEST_CASE("a concatenation or a source that is overwritten keeps its copy") {
    ImageBuilder builder;
    const ValueId result = builder.addPointwise(builder.addImage(8), 16);
    SUBCASE("concatenation") {
        const ValueId joined = builder.addConcat({result, builder.addImage(8)}, 1);
        CHECK_FALSE(modifies(aliasSlices, withSecondDefinition(builder.build({joined}), joined)));
    }
    SUBCASE("source") {
        const ValueId output = builder.addPointwise(builder.addSlice(result, 1, 8, 8), 8);
        CHECK_FALSE(modifies(aliasSlices, withSecondDefinition(builder.build({output}), result)));
    }
}

TEST_CASE("a matrix product reads and writes columns, and stays in the library") {
    GraphBuilder builder;
    const ValueId columns = builder.addSlice(builder.addInput(makeDense({4, 24})), 1, 8, 16);
    const ValueId product = builder.addMatrixProduct({columns, builder.addInput(makeDense({8, 16}))}, {false, true});
    Graph graph = builder.build({builder.addConcat({builder.addInput(makeDense({4, 4})), product}, 1)});
    const CostModel costModel = {kTensorCoreDevice, &kPlainGemmLibrary};
    runPass(aliasSlices, graph, costModel);
    Program program;
    REQUIRE(lowerGraph(graph, costModel, program).ok());
    CHECK(listKernels(program.steps[1].launches) == "library");
    REQUIRE(lowerGraph(graph, {kTensorCoreDevice}, program).ok());
    const GemmKernelParams& params = program.steps[1].gemm->params;
    CHECK(Ints{params.x.inputPitch, params.x.outputPitch, params.inputs.offset, params.outputs.offset} ==
          Ints{24, 12, 0, 0});
}

TEST_CASE("a residual is read from a slice") {
    ImageBuilder builder;
    const ValueId whole = builder.addPointwise(builder.addImage(8), 16);
    const ValueId residual = builder.addSlice(whole, 1, 8, 8);
    const ValueId branch = builder.addPointwise(builder.addImage(8), 8);
    Graph graph = builder.build({builder.addElementwise({FusionKind::Sum}, {branch, residual})});
    runPass(fuseEpilogue, graph);
    CHECK(runPass(aliasSlices, graph).find("%2+8[8, 16]: f16[1, 8, 4, 4]{nc4hw4}) residual") != std::string::npos);
}

TEST_CASE("a part is not aliased if the padding of the concatenation would overwrite its other channels") {
    ImageBuilder builder;
    const ValueId image = builder.addImage(8);
    const ValueId first = builder.addPointwise(image, 8);
    const ValueId second = builder.addPointwise(image, 8);
    const CopyNode copies = {{{0, 0, 0, {{16, 8, 16}, {8, 1, 1}}}, {1, 0, 8, {{16, 8, 16}, {4, 1, 1}}}}};
    const ValueId joined = builder.addNode(copies, {first, second}, makePacked({1, 12, 4, 4}, kHalf));
    Graph graph = builder.build({joined, builder.addPointwise(second, 8)});
    runPass(aliasSlices, graph);
    CHECK(graph.values[first].producers.empty());
    CHECK(graph.values[second].producers.size() == 1);
}
