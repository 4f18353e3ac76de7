#include "PassTestSupport.hpp"

namespace {

// Q, K and V are @0, @1 and @2, of shape [2, tokens, 3, headDim]. @3 is the scale, and @4 the mask.
struct Layer {
    DataType dtype = DataType::Float16;
    int64_t headDim = 32;
    Ints scaleShape = {};
    Ints maskShape = {2, 1, 1, 24};
    FusionRole scaleRole = {FusionKind::Quotient};
    int scaleCount = 1;
    int maskCount = 1;
    bool outputsScores = false;

    Graph build() const {
        GraphBuilder builder;
        for (const Ints& shape :
             {Ints{2, 16, 3, headDim}, {2, 24, 3, headDim}, {2, 24, 3, headDim}, scaleShape, maskShape}) {
            builder.addInput(makeDense(shape, dtype));
        }
        const auto swapHeads = [&](ValueId input) { return builder.addTranspose(input, {0, 2, 1, 3}); };
        ValueId scores = builder.addMatrixProduct({swapHeads(0), builder.addTranspose(1, {0, 2, 3, 1})});
        for (int index = 0; index < scaleCount; ++index) {
            scores = builder.addElementwise(scaleRole, {scores, 3});
        }
        for (int index = 0; index < maskCount; ++index) {
            scores = builder.addElementwise({FusionKind::Sum}, {scores, 4});
        }
        const ValueId output = swapHeads(builder.addMatrixProduct({builder.addSoftmax(scores), swapHeads(2)}));
        return builder.build(outputsScores ? std::vector{output, scores} : std::vector{output});
    }
};

// The view's value, its offset, the size and stride of each batch axis, and the strides of a row and a column.
Ints describeView(const Node& node, const AttentionView& view) {
    const ValueId value = view.buffer != kNoBuffer ? node.inputs[view.buffer].value : node.outputs[0].value;
    Ints result = {value, view.offset};
    for (const auto& [size, stride] : view.batchAxes) {
        result.insert(result.end(), {size, stride});
    }
    result.insert(result.end(), {view.rowStride, view.columnStride});
    return result;
}

}  // namespace

TEST_CASE("attention absorbs its transposes, scale and mask") {
    Graph graph = Layer{}.build();
    CHECK(runPass(fuseAttention, graph) == "@13: f16[2, 16, 3, 32] = attention(@4, @3, @0, @1, @2)\n");
    const Node& node = graph.nodes.back();
    const Attention& attention = node.as<AttentionNode>()->attention;
    CHECK(Ints{attention.batchCount, attention.queryCount, attention.keyCount, attention.headDim,
               attention.valueHeadDim} == Ints{6, 16, 24, 32, 32});
    CHECK(describeView(node, attention.queries) == Ints{0, 0, 3, 32, 2, 16 * 96, 96, 1});
    CHECK(describeView(node, attention.keys) == Ints{1, 0, 3, 32, 2, 24 * 96, 96, 1});
    CHECK(describeView(node, attention.values) == Ints{2, 0, 3, 32, 2, 24 * 96, 96, 1});
    CHECK(describeView(node, attention.output) == Ints{13, 0, 3, 32, 2, 16 * 96, 96, 1});
    CHECK(describeView(node, attention.masks.at(0)) == Ints{4, 0, 3, 0, 2, 24, 0, 1});
    REQUIRE(attention.scales.size() == 1);
    CHECK(attention.scales[0].isDivisor);
}

TEST_CASE("up to three scales are absorbed") {
    Layer layer;
    layer.scaleRole = {FusionKind::Product};
    layer.scaleCount = 3;
    Graph graph = layer.build();
    runPass(fuseAttention, graph);
    const auto& scales = graph.nodes.back().as<AttentionNode>()->attention.scales;
    CHECK(scales.size() == 3);
    CHECK_FALSE(scales[0].isDivisor);
    layer.scaleCount = 4;
    CHECK_FALSE(modifies(fuseAttention, layer.build()));
}

TEST_CASE("shifted windows add a mask for each head and one for each window") {
    GraphBuilder builder;
    for (const Ints& shape : {Ints{2, 4, 3, 7, 8}, {3, 7, 7}, {4, 1, 7, 7}}) {
        builder.addInput(makeDense(shape, DataType::Float16));
    }
    ValueId scores = builder.addMatrixProduct({0, 0}, {false, true});
    scores = builder.addElementwise({FusionKind::Sum}, {builder.addElementwise({FusionKind::Sum}, {scores, 1}), 2});
    Graph graph = builder.build({builder.addMatrixProduct({builder.addSoftmax(scores), 0})});
    CHECK(runPass(fuseAttention, graph) == "@7: f16[2, 4, 3, 7, 8] = attention(@2, @1, @0, @0, @0)\n");
    const Node& node = graph.nodes.back();
    const auto& masks = node.as<AttentionNode>()->attention.masks;
    CHECK(describeView(node, masks.at(0)) == Ints{1, 0, 3, 49, 8, 0, 7, 1});
    CHECK(describeView(node, masks.at(1)) == Ints{2, 0, 3, 0, 4, 49, 2, 0, 7, 1});
}

TEST_CASE("a scale before the transpose is absorbed, unless the values use it too") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({16, 3, 32}, DataType::Float16));
    const ValueId scaled =
        builder.addElementwise({FusionKind::Product}, {input, builder.addInput(makeDense({}, DataType::Float16))});
    const auto swapHeads = [&](ValueId value) { return builder.addTranspose(value, {1, 0, 2}); };
    const ValueId weights =
        builder.addSoftmax(builder.addMatrixProduct({swapHeads(scaled), swapHeads(input)}, {false, true}));
    SUBCASE("only the queries are scaled") {
        Graph graph = builder.build({builder.addMatrixProduct({weights, swapHeads(input)})});
        CHECK(runPass(fuseAttention, graph) == "@8: f16[3, 16, 32] = attention(@1, @0, @0, @0)\n");
    }
    SUBCASE("the values are scaled too") {
        Graph graph = builder.build({builder.addMatrixProduct({weights, swapHeads(scaled)})});
        CHECK(runPass(fuseAttention, graph).find("attention(%2, @0, %2)") != std::string::npos);
    }
}

TEST_CASE("attention that the kernel cannot compute stays unfused") {
    Layer layer;
    CostModel costModel = {kTensorCoreDevice};
    SUBCASE("fp32") {
        layer.dtype = DataType::Float32;
    }
    SUBCASE("a head dimension above 128") {
        layer.headDim = 136;
    }
    SUBCASE("rows that are not whole vectors") {
        layer.headDim = 20;
    }
    SUBCASE("a scale for each key") {
        layer.scaleShape = {24};
    }
    SUBCASE("three masks") {
        layer.maskCount = 3;
    }
    SUBCASE("a clamped scale") {
        layer.scaleRole.low = 0;
    }
    SUBCASE("scores that are an output") {
        layer.outputsScores = true;
    }
    SUBCASE("no tensor cores") {
        costModel.device = kSimtDevice;
    }
    CHECK_FALSE(modifies(fuseAttention, layer.build(), costModel));
}

TEST_CASE("operands without transposes are read as they are") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 16, 128}, DataType::BFloat16));
    const ValueId weights = builder.addSoftmax(builder.addMatrixProduct({input, input}, {false, true}));
    SUBCASE("softmax times V") {
        Graph graph = builder.build({builder.addMatrixProduct({weights, input})});
        CHECK(runPass(fuseAttention, graph) == "@3: bf16[4, 16, 128] = attention(@0, @0, @0)\n");
        CHECK(describeView(graph.nodes.back(), graph.nodes.back().as<AttentionNode>()->attention.keys) ==
              Ints{0, 0, 4, 2048, 128, 1});
    }
    SUBCASE("a transposed softmax is not attention") {
        CHECK_FALSE(
            modifies(fuseAttention, builder.build({builder.addMatrixProduct({weights, input}, {true, false})})));
    }
    SUBCASE("nor is a GEMM with a bias") {
        const ValueId bias = builder.addInput(makeDense({128}, DataType::BFloat16));
        CHECK_FALSE(modifies(fuseAttention, builder.build({builder.addMatrixProduct({weights, input, bias})})));
    }
}

TEST_CASE("the scores are not their own mask") {
    GraphBuilder builder;
    const ValueId input = builder.addInput(makeDense({16, 32}, DataType::Float16));
    const ValueId scores = builder.addMatrixProduct({input, input}, {false, true});
    const ValueId weights = builder.addSoftmax(builder.addElementwise({FusionKind::Sum}, {scores, scores}));
    CHECK_FALSE(modifies(fuseAttention, builder.build({builder.addMatrixProduct({weights, input})})));
}

TEST_CASE("a single query of a single head is fused") {
    GraphBuilder builder;
    const ValueId query = builder.addInput(makeDense({1, 32}, DataType::Float16));
    const ValueId keys = builder.addInput(makeDense({16, 32}, DataType::Float16));
    const ValueId weights = builder.addSoftmax(builder.addMatrixProduct({query, keys}, {false, true}));
    Graph graph = builder.build({builder.addMatrixProduct({weights, keys})});
    CHECK(runPass(fuseAttention, graph) == "@4: f16[1, 32] = attention(@0, @1, @1)\n");
    const Node& node = graph.nodes.back();
    CHECK(describeView(node, node.as<AttentionNode>()->attention.queries) == Ints{0, 0, 0, 1});
}

TEST_CASE("a GEMM operand whose rows overlap is not dense") {
    Graph graph = Layer{}.build();
    const auto isGemm = [](const Node& node) { return node.as<GemmNode>() != nullptr; };
    Node& node = *std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), isGemm);
    std::get<BatchedGemm>(std::get<GemmNode>(node.kind).problem).right.innerStride = 1;
    CHECK_FALSE(modifies(fuseAttention, std::move(graph)));
}
