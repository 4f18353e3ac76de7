#include "ElementwiseTestSupport.hpp"
#include "plan/elementwise/ElementwisePlan.hpp"

TEST_CASE("a diamond of elementwise nodes becomes one expression") {
    ElementwiseBuilder builder;
    const ValueId input = builder.addInput(makeDense({4, 8}));
    const ValueId shared = builder.addSum(input, builder.addInput(makeDense({8})));
    Graph graph = builder.build({builder.addProduct(builder.addTanh(shared), shared)});
    const std::string sum = "binary_op_add(#0, #1[4, 0, 8][8, 1, 1])";
    CHECK(runPass(fuseElementwise, graph) ==
          "@4: f32[4, 8] = map(@0, @1) binary_op_mul(unary_op_tanh(" + sum + "), " + sum + ")\n");
    CHECK(graph.nodes.back().as<ElementwiseNode>()->expression.terms.size() == 5);
}

TEST_CASE("a result that is used outside the group is not merged") {
    ElementwiseBuilder builder;
    const ValueId shared = builder.addTanh(builder.addInput(makeDense({4, 8})));
    CHECK_FALSE(modifies(fuseElementwise, builder.build({builder.addTanh(shared), builder.addSoftmax(shared)})));
}

TEST_CASE("a producer is evaluated again for a small broadcast only") {
    const auto merges = [](int64_t rows) {
        ElementwiseBuilder builder;
        const ValueId scale = builder.addTanh(builder.addInput(makeDense({8})));
        return modifies(fuseElementwise,
                        builder.build({builder.addProduct(builder.addInput(makeDense({rows, 8})), scale)}));
    };
    CHECK(merges(8192));
    CHECK_FALSE(merges(8193));
}

TEST_CASE("a group is split where its program would be too long, or lack an operation") {
    ElementwiseBuilder builder;
    ValueId value = builder.addInput(makeDense({8}));
    for (int index = 0; index <= kProgramInstructions; ++index) {
        value = builder.addTanh(value);
    }
    Graph graph = builder.build({builder.addElementwise("unknown", {value})});
    CHECK(countLines(runPass(fuseElementwise, graph)) == 3);
}

TEST_CASE("a copy absorbs the elementwise node before it, unless it transposes a large tensor") {
    const auto absorbs = [](const Ints& shape, const Ints& permutation) {
        ElementwiseBuilder builder;
        const ValueId value = builder.addTanh(builder.addInput(makeDense(shape)));
        return modifies(fuseOutputCopies, builder.build({builder.addTranspose(value, permutation)}));
    };
    CHECK(absorbs({64, 64, 64}, {1, 0, 2}));
    CHECK(absorbs({4, 4, 4}, {0, 2, 1}));
    CHECK_FALSE(absorbs({64, 64, 64}, {0, 2, 1}));
}

TEST_CASE("each load gets the widest access that its view allows") {
    using Access = ProgramInput::Access;
    const auto getAccess = [](const TensorType& input, const TensorType& output, int64_t offset = 0) {
        Expression expression;
        StridedCopy view = makeBroadcastView(0, input, output);
        view.sourceOffset = offset;
        expression.addLoad(view, input.dtype);
        ElementwiseProgram program;
        std::vector<Pointer> pointers;
        REQUIRE(compileProgram(expression, output, true, program, pointers).reason == "");
        return program.inputs[0].access;
    };
    CHECK(getAccess(makeDense({3, 5}), makeDense({3, 5})) == Access::Vector);
    CHECK(getAccess(makeDense({16}), makeDense({3, 16}), 4) == Access::Vector);
    CHECK(getAccess(makeDense({16}), makeDense({3, 16}), 2) == Access::Gather);
    CHECK(getAccess(makeDense({3, 1}), makeDense({3, 16})) == Access::Broadcast);
    CHECK(getAccess(makeDense({3, 1}), makeDense({3, 12})) == Access::Gather);
    CHECK(getAccess(makePacked({1, 12}), makePacked({3, 12})) == Access::Vector);
    CHECK(getAccess(makeDense({12}), makePacked({3, 12})) == Access::Vector);
}

TEST_CASE("one operation on broadcast inputs runs its op's own kernel") {
    const auto getKernel = [](const StridedCopy& view, DataType storedType = DataType::Float32) {
        const TensorType output = makeDense({4, 6, 13});
        Expression expression;
        const int first = expression.addLoad(makeTensorCopy(0, output, output), output.dtype);
        const int second = expression.addLoad(view, output.dtype);
        expression.addTerm({Term::Kind::Operation,
                            output.dtype,
                            {},
                            "binary_op_mul",
                            {first, second},
                            {0},
                            {},
                            "f32",
                            std::vector(3, storedType)});
        Plan plan({{output, output}, {output}, kSimtDevice});
        REQUIRE(planElementwise(expression, output, 0, plan).reason == "");
        return listKernels(plan.launches());
    };
    const StridedCopy broadcast = {1, 0, 0, {{4, 13, 78}, {6, 0, 13}, {13, 1, 1}}};
    CHECK(getKernel(broadcast) == "binary_op_mul_unaligned_f32");
    CHECK(getKernel(broadcast, DataType::Float16) == "elementwise");
    CHECK(getKernel({1, 8, 0, broadcast.axes}) == "elementwise");
    CHECK(getKernel({1, 0, 0, {{4, 13, 78}, {6, 52, 13}, {13, 1, 1}}}) == "elementwise");
}
