// MNN's converter writes ONNX's PRelu as x * select(x < 0, slope, 1). One operation with one load gives the same
// values as those three with three loads, in a third of the interpreter's instructions.
#include "core/passes/ExpressionBuilder.hpp"
#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Replaces `product` by the PReLU that it computes, if it is one.
bool rewriteProduct(const Graph& graph, const Node& node, const std::vector<Term>& terms, Term& product) {
    const auto isScalar = [&](int index, float value) {
        return terms[index].isLoad() &&
               graph.values[graph.getOperand(node, terms[index].view.source).value].scalar == value;
    };
    for (size_t index = 0; index < 2 && product.role.kind == FusionKind::Product && !product.role.clamps(); ++index) {
        const int input = product.arguments[index];
        const Term& factor = terms[product.arguments[1 - index]];
        if (factor.operation != "select" || !isScalar(factor.arguments[2], 1)) {
            continue;
        }
        const Term& condition = terms[factor.arguments[0]];
        if (condition.operation == "binary_op_less" && condition.arguments[0] == input &&
            isScalar(condition.arguments[1], 0)) {
            product = {Term::Kind::Operation, DataType::Float32, {}, "prelu", {input, factor.arguments[1]}};
            return true;
        }
    }
    return false;
}

}  // namespace

void rejoinPRelu(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        const auto* elementwise = node.as<ElementwiseNode>();
        if (elementwise == nullptr || node.plan != nullptr) {
            continue;
        }
        Expression expression = elementwise->expression;
        bool isChanged = false;
        for (Term& term : expression.terms) {
            isChanged |= rewriteProduct(graph, node, expression.terms, term);
        }
        ExpressionBuilder builder;
        builder.expression.append(expression, expression.root(),
                                  [&](const Term& load) { return builder.addLoad(graph, node, load); });
        if (Node rejoined = builder.buildNode(node.outputs[0]); isChanged && costModel.isSupported(rejoined)) {
            graph.replaceNode(node, std::move(rejoined));
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
