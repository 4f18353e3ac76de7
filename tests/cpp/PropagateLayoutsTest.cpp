#include "ElementwiseTestSupport.hpp"

TEST_CASE("transposes around an elementwise node cancel") {
    ElementwiseBuilder builder;
    const ValueId first = builder.addInput(makeDense({4, 8}));
    const ValueId second = builder.addInput(makeDense({4, 8}));
    const ValueId scale = builder.addInput(makeDense({8, 1}));
    const ValueId product = builder.addProduct(builder.addTranspose(first, {1, 0}), scale);
    const ValueId sum = builder.addSum(product, builder.addTranspose(second, {1, 0}));
    Graph graph = builder.build({builder.addTranspose(sum, {1, 0})});
    runPass(propagateLayouts, graph);
    runPass(eliminateCopies, graph);
    CHECK(runPass(fuseElementwise, graph) ==
          "@7: f32[4, 8] = map(@0, @2, @1) binary_op_add(binary_op_mul(#0, #1[4, 0, 8][8, 1, 1]), #2)\n");
}

TEST_CASE("a copy of rows is folded into its load, and a large transpose stays") {
    const auto countNodes = [](const Ints& permutation) {
        ElementwiseBuilder builder;
        const ValueId input = builder.addInput(makeDense({64, 64, 64}));
        Graph graph = builder.build({builder.addSum(input, builder.addTranspose(input, permutation))});
        return countLines(runPass(propagateLayouts, graph));
    };
    CHECK(countNodes({1, 0, 2}) == 1);
    CHECK(countNodes({0, 2, 1}) == 2);
}

TEST_CASE("a large constant is rearranged once for the layout of the other inputs") {
    ElementwiseBuilder builder;
    const ValueId transposed = builder.addTranspose(builder.addInput(makeDense({256, 128})), {1, 0});
    Graph graph = builder.build({builder.addSum(transposed, builder.addConstant(makeDense({128, 256})))});
    REQUIRE(countLines(runPass(propagateLayouts, graph)) == 3);
    CHECK(graph.values[graph.values[2].consumers.at(0)->outputs[0].value].isConstant);
    CHECK(formatExpression(graph.values[0].consumers.at(0)->as<ElementwiseNode>()->expression) ==
          "binary_op_add(#0, #1)");
}

TEST_CASE("a copy that another node needs is not folded") {
    ElementwiseBuilder builder;
    const ValueId transposed = builder.addTranspose(builder.addInput(makeDense({4, 8})), {1, 0});
    CHECK_FALSE(modifies(propagateLayouts,
                         builder.build({builder.addTanh(transposed), builder.addMatrixProduct({transposed, 0})})));
}
