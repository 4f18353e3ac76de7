#include "ElementwiseTestSupport.hpp"

namespace {

// Returns the expression that x * select(x < threshold, slope, factor) becomes.
std::string rejoin(float threshold, float factor, bool comparesInput = true) {
    ElementwiseBuilder builder;
    const TensorType type = makeDense({8});
    const ValueId input = builder.addInput(type);
    const ValueId slope = builder.addInput(type);
    const ValueId scalars[] = {builder.addConstant(makeDense({1})), builder.addConstant(makeDense({1}))};
    Expression expression;
    for (const ValueId value : {input, slope, scalars[0], scalars[1]}) {
        expression.addLoad(makeBroadcastView(value, builder.getType(value), type), type.dtype);
    }
    const int less =
        expression.addTerm({Term::Kind::Operation, DataType::Int32, {}, "binary_op_less", {!comparesInput, 2}, {0}});
    const int select = expression.addTerm({Term::Kind::Operation, type.dtype, {}, "select", {less, 1, 3}});
    expression.addTerm(
        {Term::Kind::Operation, type.dtype, {}, "binary_op_mul", {0, select}, {0}, {FusionKind::Product}});
    Graph graph =
        builder.build({builder.addNode(ElementwiseNode{expression}, {input, slope, scalars[0], scalars[1]}, type)});
    graph.values[scalars[0]].scalar = threshold;
    graph.values[scalars[1]].scalar = factor;
    runPass(rejoinPRelu, graph);
    return graph.nodes.back().as<ElementwiseNode>()->expression.terms.back().operation;
}

}  // namespace

TEST_CASE("only x * select(x < 0, slope, 1) becomes a PReLU") {
    CHECK(rejoin(0, 1) == "prelu");
    CHECK(rejoin(0.5f, 1) == "binary_op_mul");
    CHECK(rejoin(0, 2) == "binary_op_mul");
    CHECK(rejoin(0, 1, false) == "binary_op_mul");
}
