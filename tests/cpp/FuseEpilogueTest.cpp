#include "ElementwiseTestSupport.hpp"

namespace {

// A GEMM of @0 and @1, and then one op for each letter: tanh, sum, product, ReLU or sine. A second operand is @2.
Graph buildChain(const std::string& ops, const TensorType& operandType = makeDense({4, 8}), int64_t columns = 8) {
    ElementwiseBuilder builder;
    ValueId value = builder.addInput(makeDense({4, 16}));
    const ValueId right = builder.addInput(makeDense({16, columns}));
    const ValueId operand = builder.addInput(operandType);
    value = builder.addMatrixProduct({value, right});
    for (const char op : ops) {
        value = op == 't'   ? builder.addTanh(value)
                : op == '+' ? builder.addSum(value, operand)
                : op == '*' ? builder.addProduct(operand, value)
                : op == 'r' ? builder.addClamp(value, 0)
                            : builder.addElementwise("unary_op_sin", {value});
    }
    Graph graph = builder.build({value});
    runPass(fuseElementwise, graph);
    graph.isModified = false;
    return graph;
}

// Returns what follows the operands of the last node.
std::string describeEpilogue(Graph graph) {
    const std::string text = runPass(fuseEpilogue, graph);
    return countLines(text) == 1 ? text.substr(text.find(") ") + 2, text.size() - text.find(") ") - 3) : "not fused";
}

}  // namespace

TEST_CASE("an activation, a residual and a clamp need no program") {
    Graph graph = buildChain("t+r");
    CHECK(runPass(fuseEpilogue, graph) == "@6: f32[4, 8] = gemm(@0, @1, @2) unary_op_tanh residual clamp=[0, inf]\n");
}

TEST_CASE("the residual may be the first operand") {
    ElementwiseBuilder builder;
    const ValueId input = builder.addInput(makeDense({8, 8}));
    const ValueId residual = builder.addInput(makeDense({8, 8}));
    Graph graph = builder.build({builder.addSum(residual, builder.addMatrixProduct({input, input}))});
    CHECK(runPass(fuseEpilogue, graph) == "@3: f32[8, 8] = gemm(@0, @0, @1) residual\n");
}

TEST_CASE("what precedes the final residual and clamp becomes a program") {
    CHECK(describeEpilogue(buildChain("+t")) == "unary_op_tanh(binary_op_add(_, #2))");
    CHECK(describeEpilogue(buildChain("r+")) == "core.clamp(_) residual");
    CHECK(describeEpilogue(buildChain("ttr")) == "unary_op_tanh(unary_op_tanh(_)) clamp=[0, inf]");
    CHECK(describeEpilogue(buildChain("*+")) == "binary_op_mul(#2, _) residual");
}

TEST_CASE("a clamp with reversed bounds is left to its own formula") {
    const auto describe = [](float low) {
        ElementwiseBuilder builder;
        const ValueId input = builder.addInput(makeDense({8, 8}));
        return describeEpilogue(builder.build({builder.addClamp(builder.addMatrixProduct({input, input}), low, 1)}));
    };
    CHECK(describe(1) == "clamp=[1, 1]");
    CHECK(describe(2) == "core.clamp(_)");
}

TEST_CASE("an addend of another shape or data type is loaded by a program") {
    CHECK(describeEpilogue(buildChain("+", makeDense({1, 8}))) == "binary_op_add(_, #2[4, 0, 8][8, 1, 1])");
    CHECK(describeEpilogue(buildChain("+", makeDense({4, 8}, DataType::Float16))) == "binary_op_add(_, #2)");
}

TEST_CASE("a program needs short formulas, and rows of whole packs") {
    CHECK(describeEpilogue(buildChain("s")) == "not fused");
    CHECK(describeEpilogue(buildChain("tt", makeDense({1}), 12)) == "not fused");
    CHECK(describeEpilogue(buildChain("t", makeDense({1}), 12)) == "unary_op_tanh");
}

TEST_CASE("a result with a second use") {
    ElementwiseBuilder builder;
    const ValueId input = builder.addInput(makeDense({8, 8}));
    const ValueId result = builder.addMatrixProduct({input, input});
    SUBCASE("as an output is not fused") {
        CHECK_FALSE(modifies(fuseEpilogue, builder.build({result, builder.addClamp(result, 0)})));
    }
    SUBCASE("as both operands is no residual") {
        CHECK(describeEpilogue(builder.build({builder.addSum(result, result)})) == "binary_op_add(_, _)");
    }
    SUBCASE("through another view is not fused") {
        Graph graph = builder.build({builder.addSum(result, builder.addTranspose(result, {1, 0}))});
        runPass(propagateLayouts, graph);
        CHECK(describeEpilogue(std::move(graph)) == "not fused");
    }
}

TEST_CASE("a convolution's own clamp starts its program") {
    ElementwiseBuilder builder;
    const ValueId image = builder.addInput(makePacked({1, 8, 3, 3}));
    ConvRequest request;
    request.low = 0;
    const ValueId result = builder.addConv({image, builder.addInput(makeDense({8, 8, 1, 1}))}, request);
    CHECK(describeEpilogue(builder.build({builder.addSum(result, image)})) == "core.clamp(_) residual");
}

TEST_CASE("a GEMM is not taken from the library") {
    CHECK_FALSE(modifies(fuseEpilogue, buildChain("t"), {kTensorCoreDevice, &kPlainGemmLibrary}));
    CHECK(modifies(fuseEpilogue, buildChain("+"), {kTensorCoreDevice, &kPlainGemmLibrary}));
}

TEST_CASE("only a GEMM has an epilogue") {
    ElementwiseBuilder builder;
    const ValueId result = builder.addSoftmax(builder.addInput(makeDense({8, 8})));
    CHECK_FALSE(modifies(fuseEpilogue, builder.build({builder.addClamp(result, 0)})));
}
