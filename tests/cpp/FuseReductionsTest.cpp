#include "PassTestSupport.hpp"

namespace {

ValueId addSum(GraphBuilder& builder, ValueId first, ValueId second) {
    return builder.addElementwise("binary_op_add", {first, second}, {FusionKind::Sum});
}

// Runs the pass, and returns the kernels of the graph, all of whose nodes it must have fused.
std::string listFusedKernels(Graph graph) {
    runPass(fuseReductions, graph);
    Program program;
    REQUIRE(lowerGraph(graph, {kTensorCoreDevice}, program).reason == "");
    std::vector<Launch> launches;
    for (const Program::Step& step : program.steps) {
        launches.insert(launches.end(), step.launches.begin(), step.launches.end());
    }
    return listKernels(launches);
}

struct GroupNormLayer {
    Ints shape = {2, 640, 32, 32};
    int64_t rowLength = 20 * 1024;
    bool outputsDense = false;
    bool outputsTransposedInput = false;

    Graph build() const {
        GraphBuilder builder;
        const ValueId image = builder.addInput(makePacked(shape, DataType::Float16));
        const ValueId gain = builder.addConstant(makeDense({shape[1], 1, 1}, DataType::Float16));
        const ValueId dense = builder.addLayoutConversion(image, Layout::Dense);
        const ValueId scaled =
            builder.addElementwise("binary_op_mul", {builder.addLayerNorm({dense}, rowLength), gain});
        const ValueId output = outputsDense ? scaled : builder.addLayoutConversion(scaled, Layout::Packed);
        return builder.build(outputsTransposedInput ? std::vector{output, dense} : std::vector{output});
    }
};

struct Excitation {
    Ints shape = {1, 1152, 1, 1};
    int64_t hiddenCount = 48;
    bool outputsHidden = false;

    Graph build() const {
        GraphBuilder builder;
        const auto addLayer = [&](ValueId input, int64_t outputCount) {
            TensorType weights = makePacked({outputCount, builder.getType(input).shape[1], 1, 1});
            weights.isConstant = true;
            return builder.addConv(
                {input, builder.addConstant(weights), builder.addConstant(makeDense({outputCount}))});
        };
        const ValueId hidden = addLayer(builder.addInput(makePacked(shape)), hiddenCount);
        const ValueId output = addLayer(hidden, shape[1]);
        return builder.build(outputsHidden ? std::vector{output, hidden} : std::vector{output});
    }
};

}  // namespace

TEST_CASE("a norm absorbs a residual addition and row permutations without the interpreter") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 4, 96}, DataType::Float16));
    const ValueId residual = builder.addInput(builder.getType(input));
    const ValueId sum = addSum(builder, input, builder.addTranspose(residual, {1, 0, 2}));
    Graph graph = builder.build({sum, builder.addTranspose(builder.addLayerNorm({sum}, 96), {1, 0, 2})});
    CHECK(runPass(fuseReductions, graph) ==
          "@3: f16[4, 4, 96], @5: f16[4, 4, 96] = fused_reduction(@0, @1) rows[16, 96] "
          "binary_op_add(#0, #1[4, 96, 384][4, 384, 96][96, 1, 1]); #2 = _; layer_norm; "
          "#3[4, 96, 384][4, 384, 96][96, 1, 1] = _\n");
    CHECK(listFusedKernels(std::move(graph)) == "rows_plain");
}

TEST_CASE("a decomposed norm keeps its row in registers, and its statistics in fp32") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({5, 64}, DataType::Float16));
    const ValueId total = builder.addReduce("reduction_sum", builder.addElementwise("unary_op_square", {input}), 1);
    const ValueId norm = builder.addElementwise("unary_op_sqrt", {total});
    Graph graph = builder.build({builder.addElementwise("binary_op_realdiv", {input, norm})});
    CHECK(runPass(fuseReductions, graph) ==
          "@4: f16[5, 64] = fused_reduction(@0) rows[5, 64] #0; #2 = reduction_sum(unary_op_square(_)); "
          "binary_op_realdiv(_, unary_op_sqrt(#2[5, 1, 64][64, 0, 1])); #1 = _\n");
    const FusedRows& rows = std::get<FusedRows>(graph.nodes.back().as<FusedReductionNode>()->reduction);
    CHECK(rows.steps[2].expression.terms[1].dtype == DataType::Float32);
}

TEST_CASE("a decomposed norm over the channels needs no transposes") {
    GraphBuilder builder;
    const ValueId dense = builder.addLayoutConversion(builder.addInput(makePacked({2, 96, 28, 28})), Layout::Dense);
    const ValueId centred =
        builder.addElementwise("binary_op_sub", {dense, builder.addReduce("reduction_mean", dense, 1)});
    CHECK(listFusedKernels(builder.build({builder.addLayoutConversion(centred, Layout::Packed)})) == "rows_programs");
}

TEST_CASE("a consumer that reads the statistic of another row is not fused") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({8, 8}));
    const ValueId means = builder.addTranspose(builder.addReduce("reduction_mean", input, 1), {1, 0});
    CHECK_FALSE(modifies(fuseReductions, builder.build({builder.addElementwise("binary_op_sub", {input, means})})));
}

TEST_CASE("a producer stays if a node before the norm needs its result") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({8, 8}));
    const ValueId sum = addSum(builder, input, builder.addInput(makeDense({8, 8})));
    const ValueId product = builder.addMatrixProduct({sum, input});
    CHECK_FALSE(modifies(fuseReductions, builder.build({product, builder.addLayerNorm({sum}, 8)})));
}

TEST_CASE("a softmax is fused only if the kernel holds its rows and is estimated to be faster") {
    const auto buildSoftmax = [](const Ints& shape) {
        GraphBuilder builder;
        const ValueId scores = builder.addInput(makeDense(shape, DataType::Float16));
        const ValueId mask = builder.addInput(makeDense({shape[1]}, DataType::Float16));
        return builder.build({builder.addSoftmax(addSum(builder, scores, mask))});
    };
    CHECK(modifies(fuseReductions, buildSoftmax({100, 197})));
    CHECK(modifies(fuseReductions, buildSoftmax({4, 8192})));
    CHECK_FALSE(modifies(fuseReductions, buildSoftmax({4, 8200})));
    CHECK_FALSE(modifies(fuseReductions, buildSoftmax({100000, 197})));
    CHECK_FALSE(modifies(fuseReductions, withSecondDefinition(buildSoftmax({100, 197}), 2)));
}

TEST_CASE("a group norm runs on the channels-last image") {
    GroupNormLayer layer;
    Graph graph = layer.build();
    CHECK(runPass(fuseReductions, graph) ==
          "@5: f16[2, 640, 32, 32]{nc4hw4} = fused_reduction(@0, @1) groups[2, 1024, 32, 20] layer_norm; "
          "binary_op_mul(_, #1[2048, 0, 640][640, 1, 1])\n");
    CHECK(listFusedKernels(layer.build()) == "group_norm group_norm");
    CHECK(listFusedKernels(GroupNormLayer{{2, 640, 8, 8}, 64}.build()) == "group_norm");
    layer.outputsTransposedInput = true;
    Graph shared = layer.build();
    CHECK(runPass(fuseReductions, shared).find("@2: f16[2, 640, 32, 32] = copy(@0)") == 0);
    CHECK(shared.nodes.back().as<FusedReductionNode>() != nullptr);
}

TEST_CASE("a long norm that is not a group norm between transposes stays unfused") {
    GroupNormLayer layer;
    SUBCASE("rows that split a channel") {
        layer.rowLength = 10240;
        layer.shape = {2, 640, 64, 64};
    }
    SUBCASE("rows that span images") {
        layer.rowLength = 1280 * 1024;
    }
    SUBCASE("a dense output") {
        layer.outputsDense = true;
    }
    CHECK_FALSE(modifies(fuseReductions, layer.build()));
}

TEST_CASE("two small fully connected layers share a launch") {
    Excitation layers;
    CHECK(listFusedKernels(layers.build()) == "dense_chain");
    SUBCASE("not on images") {
        layers.shape[2] = 2;
    }
    SUBCASE("not with more blocks than multiprocessors") {
        layers.shape[0] = 32;
    }
    SUBCASE("not with many weights") {
        layers.hiddenCount = 128;
    }
    SUBCASE("not if the hidden layer is an output") {
        layers.outputsHidden = true;
    }
    CHECK_FALSE(modifies(fuseReductions, layers.build()));
}
