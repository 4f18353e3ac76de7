#include "PassTestSupport.hpp"

TEST_CASE("two transposes that cancel are removed") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    const ValueId restored = builder.addTranspose(builder.addTranspose(input, {1, 0}), {1, 0});
    Graph graph = builder.build({builder.addSoftmax(restored)});
    CHECK(runPass(eliminateCopies, graph) == "@3: f32[4, 8] = softmax(@0) [4, 8, 1]\n");
}

TEST_CASE("a transpose is composed into each copy that consumes it") {
    GraphBuilder builder;
    const ValueId rotated = builder.addTranspose(builder.addInput(makeDense({2, 3, 5})), {1, 2, 0});
    Graph graph = builder.build({builder.addTranspose(rotated, {1, 2, 0}), builder.addTranspose(rotated, {1, 0, 2})});
    CHECK(runPass(eliminateCopies, graph) ==
          "@2: f32[5, 2, 3] = copy(@0) #0[5, 1, 6][6, 5, 1]\n"
          "@3: f32[5, 3, 2] = copy(@0) #0[5, 1, 6][3, 5, 2][2, 15, 1]\n");
}

TEST_CASE("a reshape becomes the type of an operand") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    const ValueId flat = builder.addNode(CopyNode{{makeStridedCopy(0, {32}, {1}, {1})}}, {input}, makeDense({32}));
    Graph graph = builder.build({builder.addSoftmax(flat)});
    CHECK(runPass(eliminateCopies, graph) == "@2: f32[32] = softmax(@0: f32[32]) [1, 32, 1]\n");
}

TEST_CASE("a producer writes a reshaped output directly, but not a slice of its result") {
    const auto build = [](int64_t count, int64_t offset) {
        GraphBuilder builder;
        const ValueId result = builder.addSoftmax(builder.addInput(makeDense({4, 8})));
        return builder.build(
            {builder.addNode(CopyNode{{{0, offset, 0, {{count, 1, 1}}}}}, {result}, makeDense({count}))});
    };
    Graph graph = build(32, 0);
    CHECK(runPass(eliminateCopies, graph) == "@2: f32[4, 8] = softmax(@0) [4, 8, 1]\n");
    CHECK_FALSE(modifies(eliminateCopies, build(16, 0)));
    CHECK_FALSE(modifies(eliminateCopies, build(16, 16)));
}

TEST_CASE("a slice at an offset is not an alias") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({32}));
    const ValueId slice = builder.addNode(CopyNode{{{0, 16, 0, {{16, 1, 1}}}}}, {input}, makeDense({16}));
    CHECK_FALSE(modifies(eliminateCopies, builder.build({builder.addSoftmax(slice)})));
}

TEST_CASE("a copy from an input to an output stays") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    CHECK_FALSE(modifies(eliminateCopies, builder.build({builder.addTranspose(input, {0, 1})})));
}

TEST_CASE("a consumer is composed although the transpose stays") {
    GraphBuilder builder;
    const ValueId transposed = builder.addTranspose(builder.addInput(makeDense({4, 8})), {1, 0});
    Graph graph = builder.build({transposed, builder.addSoftmax(builder.addTranspose(transposed, {1, 0}))});
    CHECK(runPass(eliminateCopies, graph) ==
          "@1: f32[8, 4] = copy(@0) #0[8, 1, 4][4, 8, 1]\n"
          "@3: f32[4, 8] = softmax(@0) [4, 8, 1]\n");
}

TEST_CASE("copies of a value with two definitions are not composed") {
    GraphBuilder builder;
    const ValueId source = builder.addSoftmax(builder.addInput(makeDense({4, 8})));
    const ValueId restored = builder.addTranspose(builder.addTranspose(source, {1, 0}), {1, 0});
    SUBCASE("the source") {
        CHECK_FALSE(modifies(eliminateCopies, withSecondDefinition(builder.build({restored}), source)));
    }
    SUBCASE("the consumer's output") {
        CHECK_FALSE(modifies(eliminateCopies, withSecondDefinition(builder.build({restored}), restored)));
    }
}

TEST_CASE("a consumer that lists a value but copies another input keeps its source") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    const ValueId other = builder.addInput(makeDense({8, 4}));
    const ValueId unused = builder.addTranspose(input, {1, 0});
    const CopyNode copy = {{makeStridedCopy(1, {4, 8}, {1, 4}, {8, 1})}};
    Graph graph = builder.build({builder.addNode(copy, {unused, other}, makeDense({4, 8}))});
    CHECK(runPass(eliminateCopies, graph) == "@3: f32[4, 8] = copy(@1) #0[4, 1, 8][8, 4, 1]\n");
}

TEST_CASE("transposes cancel through a packed tensor with padding") {
    GraphBuilder builder;
    const TensorType dense = makeDense({2, 5, 3, 7});
    const TensorType packed = makePacked(dense.shape);
    const ValueId image =
        builder.addNode(CopyNode{{makeTensorCopy(0, dense, packed)}}, {builder.addInput(dense)}, packed);
    const ValueId restored = builder.addNode(CopyNode{{makeTensorCopy(0, packed, dense)}}, {image}, dense);
    Graph graph = builder.build({builder.addSoftmax(restored)});
    CHECK(runPass(eliminateCopies, graph) == "@3: f32[2, 5, 3, 7] = softmax(@0) [30, 7, 1]\n");
}

TEST_CASE("a consumer is split by the regions of its producer, and leaves its zeros unwritten") {
    GraphBuilder builder;
    const CopyNode padded = {{{0, 0, 1, {{4, 3, 8}, {3, 1, 1}}}, {1, 0, 4, {{4, 2, 8}, {2, 1, 1}}}}};
    const ValueId joined = builder.addNode(
        padded, {builder.addInput(makeDense({4, 3})), builder.addInput(makeDense({4, 2}))}, makeDense({4, 8}));
    Graph graph = builder.build({builder.addTranspose(joined, {1, 0})});
    CHECK(runPass(eliminateCopies, graph) ==
          "@3: f32[8, 4] = copy(@0, @1) #0[3, 1, 4][4, 3, 1]->4 #1[2, 1, 4][4, 2, 1]->16\n");
}

TEST_CASE("a split that is concatenated again is removed") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    const ValueId joined = builder.addConcat({builder.addSlice(input, 1, 0, 3), builder.addSlice(input, 1, 3, 5)}, 1);
    Graph graph = builder.build({builder.addSoftmax(joined)});
    CHECK(runPass(eliminateCopies, graph) == "@4: f32[4, 8] = softmax(@0) [4, 8, 1]\n");
}

TEST_CASE("a repeated copy is made once") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    const ValueId first = builder.addSoftmax(builder.addTranspose(input, {1, 0}));
    Graph graph = builder.build({first, builder.addSoftmax(builder.addTranspose(input, {1, 0}))});
    CHECK(runPass(eliminateCopies, graph) ==
          "%1: f32[8, 4] = copy(@0) #0[8, 1, 4][4, 8, 1]\n"
          "@2: f32[8, 4] = softmax(%1) [8, 4, 1]\n"
          "@4: f32[8, 4] = softmax(%1) [8, 4, 1]\n");
}

TEST_CASE("two streaming copies stay if their composition would scatter single elements") {
    const auto build = [](int64_t side) {
        GraphBuilder builder;
        std::vector<ValueId> planes;
        for (int index = 0; index < 32; ++index) {
            planes.push_back(builder.addInput(makeDense({1, side, side}, DataType::Float16)));
        }
        return builder.build({builder.addTranspose(builder.addConcat(planes, 0), {1, 2, 0})});
    };
    CHECK_FALSE(modifies(eliminateCopies, build(1024)));
    CHECK(modifies(eliminateCopies, build(8)));
}

TEST_CASE("a chain of channel shuffles takes one launch for each") {
    GraphBuilder builder;
    const TensorType half = makePacked({16, 58, 28, 28}, DataType::Float16);
    const int64_t pixelCount = 16 * 28 * 28;
    const CopyNode shuffle = {
        {{0, 0, 0, {{pixelCount, 64, 120}, {58, 1, 2}}}, {1, 0, 1, {{pixelCount, 64, 120}, {58, 1, 2}}}}};
    ValueId untouched = builder.addInput(half);
    std::vector<ValueId> outputs;
    for (int unit = 0; unit < 3; ++unit) {
        const ValueId shuffled =
            builder.addNode(shuffle, {untouched, builder.addInput(half)}, makePacked({16, 116, 28, 28}, half.dtype));
        untouched = builder.addSlice(shuffled, 1, 0, 58);
        outputs.push_back(builder.addSlice(shuffled, 1, 58, 58));
    }
    Graph graph = builder.build(outputs);
    runPass(eliminateCopies, graph);
    Program program;
    REQUIRE(lowerGraph(graph, {kTensorCoreDevice}, program).ok());
    std::string kernels;
    for (const Program::Step& step : program.steps) {
        kernels += step.launches.empty() ? "" : listKernels(step.launches) + ";";
    }
    CHECK(kernels == "copy_columns_b16;copy_columns_b16;copy_columns_b16;");
}

TEST_CASE("the windows of a rolled image take one launch, whatever the sizes of its nine boxes") {
    GraphBuilder builder;
    ValueId image = builder.addInput(makeDense({4, 56, 56, 96}, DataType::Float16));
    for (const int axis : {1, 2}) {
        image = builder.addConcat({builder.addSlice(image, axis, 3, 53), builder.addSlice(image, axis, 0, 3)}, axis);
    }
    const CopyNode windows = {{{0, 0, 0, {{32, 37632, 37632}, {8, 672, 4704}, {7, 5376, 672}, {672, 1, 1}}}}};
    Graph graph = builder.build({builder.addNode(windows, {image}, builder.getType(image))});
    runPass(eliminateCopies, graph);
    CHECK(graph.nodes.back().as<CopyNode>()->copies.size() == 9);
    for (const int multiprocessorCount : {4, 132}) {
        Program program;
        REQUIRE(lowerGraph(graph, {{multiprocessorCount}}, program).ok());
        CHECK(listKernels(program.steps.back().launches) == "copy_batch_b128");
    }
}
