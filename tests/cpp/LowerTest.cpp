#include "PassTestSupport.hpp"

namespace {

// clamp(@0 @1' + @2), fused, with an output of 4 x 8.
Graph buildFusedGemm(int64_t k, bool isRightKMajor = true) {
    GraphBuilder builder;
    const ValueId left = builder.addInput(makeDense({4, k}));
    const ValueId right = builder.addInput(makeDense(isRightKMajor ? Ints{8, k} : Ints{k, 8}));
    const ValueId residual = builder.addInput(makeDense({4, 8}));
    const ValueId result = builder.addMatrixProduct({left, right}, {false, isRightKMajor});
    Graph graph = builder.build({builder.addElementwise({FusionKind::Sum, 0, 6}, {result, residual})});
    fuseEpilogue(graph, {kSimtDevice});
    return graph;
}

Program lower(const Graph& graph, const CostModel& costModel = {kSimtDevice}) {
    Program program;
    REQUIRE(lowerGraph(graph, costModel, program).reason == "");
    return program;
}

}  // namespace

TEST_CASE("a fused GEMM binds the values of its node") {
    const Program program = lower(buildFusedGemm(16));
    CHECK(program.steps[0].launches.empty());
    REQUIRE(program.steps[1].launches.size() == 1);
    const Launch& launch = program.steps[1].launches[0];
    CHECK(getBoundBuffer(launch, offsetof(GemmKernelParams, input)) == 0);
    CHECK(getBoundBuffer(launch, offsetof(GemmKernelParams, targets[0].weights)) == 1);
    CHECK(getBoundBuffer(launch, offsetof(GemmKernelParams, epilogue.residual)) == 2);
    CHECK(getBoundBuffer(launch, offsetof(GemmKernelParams, targets[0].output)) == 4);
    const Epilogue epilogue = getParams<GemmKernelParams>(launch).epilogue;
    CHECK((epilogue.clamps && epilogue.low == 0 && epilogue.high == 6));
    CHECK(program.steps[1].gemm.has_value());
    CHECK((program.buffers[0].isLiveIn && !program.buffers[0].isWritten && program.buffers[4].isWritten));
}

TEST_CASE("staging copies and split-K get new intermediates, and the arrival counts are zeroed once") {
    const Program program = lower(buildFusedGemm(1024, false));
    const std::vector<Launch>& launches = program.steps[2].launches;
    REQUIRE(launches.size() == 2);
    CHECK(program.steps[2].stagingCount == 1);
    CHECK(getBoundBuffer(launches[1], offsetof(GemmKernelParams, targets[0].weights)) == 5);
    CHECK(getBoundBuffer(launches[1], offsetof(GemmKernelParams, partials)) == 6);
    CHECK(getBoundBuffer(launches[1], offsetof(GemmKernelParams, arrivalCounts)) == 7);
    REQUIRE(program.buffers.size() == 8);
    CHECK((program.buffers[5].bytes == 8 * 1024 * 4 && program.buffers[5].isIntermediate));
    CHECK((program.buffers[7].isConstant && program.steps[0].isInitializer));
    CHECK(program.steps[0].launches.at(0).bindings.at(0).buffer == 7);
}

TEST_CASE("the library replaces a GEMM that it takes") {
    const Program program = lower(buildFusedGemm(16), {kSimtDevice, &kPlainGemmLibrary});
    CHECK(listKernels(program.steps[1].launches) == "library");
    CHECK_FALSE(program.steps[1].gemm.has_value());
    const GemmLibrary declining = {kPlainGemmLibrary.supports,
                                   [](const Gemm&, const DeviceLimits&) { return std::optional<Launch>(); }};
    CHECK(lower(buildFusedGemm(16), {kSimtDevice, &declining}).steps[1].gemm.has_value());
}

TEST_CASE("a node keeps the launches and the scratch of its op") {
    GraphBuilder builder;
    builder.addInput(makeDense({1}));
    Graph graph = builder.build({builder.addSoftmax(builder.addInput(makeDense({8})))});
    Program program;
    CHECK(lowerGraph(graph, {kSimtDevice}, program).reason == "only the plan of its op can lower this node");

    Plan plan({{makeDense({8})}, {makeDense({8})}, kSimtDevice});
    const void* pointers[3] = {};
    plan.addLaunch("own", 1, pointers, {{&pointers[0], 0}, {&pointers[1], 1}, {&pointers[2], plan.addScratch(4)}});
    getNode(graph, 0).plan = &plan;
    getNode(graph, 0).scratch = {0};
    program = lower(graph);
    const Launch& launch = program.steps[0].launches.at(0);
    CHECK(Ints{getBoundBuffer(launch, 0), getBoundBuffer(launch, 8), getBoundBuffer(launch, 16)} == Ints{1, 2, 0});
    CHECK(program.buffers.size() == graph.values.size());
}

TEST_CASE("a copy zeroes the padding of its output, unless it writes that itself") {
    const auto listCopyKernels = [](int64_t channels) {
        GraphBuilder builder;
        const ValueId input = builder.addInput(makeDense({4, 8}));
        const CopyNode copy = {{makeStridedCopy(0, {4, channels}, {8, 1}, {8, 1})}};
        return listKernels(
            lower(builder.build({builder.addNode(copy, {input}, makePacked({4, 4}))})).steps[0].launches);
    };
    CHECK(listCopyKernels(8) == "copy_direct_b128");
    CHECK(listCopyKernels(4) == "copy_batch_b128");
}

TEST_CASE("the residual of a convolution without a bias is not bound as its bias") {
    GraphBuilder builder;
    const ValueId image = builder.addInput(makePacked({1, 8, 3, 3}));
    const ValueId result = builder.addConv({image, builder.addInput(makePacked({8, 8, 1, 1}))});
    Graph graph = builder.build({builder.addElementwise({FusionKind::Sum}, {result, image})});
    REQUIRE(runPass(fuseEpilogue, graph) == "@3: f32[1, 8, 3, 3]{nc4hw4} = conv(@0, @1, @0) residual\n");
    const Launch launch = lower(graph).steps[1].launches.at(0);
    CHECK(getBoundBuffer(launch, offsetof(GemmKernelParams, targets[0].bias)) == kNoBuffer);
    CHECK(getBoundBuffer(launch, offsetof(GemmKernelParams, epilogue.residual)) == image);
}

TEST_CASE("lowering replaces the previous program") {
    const Graph graph = buildFusedGemm(16);
    Program program = lower(graph);
    REQUIRE(lowerGraph(graph, {kSimtDevice}, program).reason == "");
    CHECK(program.steps.size() == graph.nodes.size());
    CHECK(program.buffers.size() == graph.values.size());
}
