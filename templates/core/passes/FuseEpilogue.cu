// Fuses an elementwise node into the GEMM before it. A final residual addition and clamp, and a lone activation before
// them, have code of their own in every kernel. Whatever else the expression has becomes the epilogue's program.
#include <utility>

#include "core/passes/ExpressionBuilder.hpp"
#include "core/passes/Lower.hpp"
#include "core/passes/LowerGemmFusion.hpp"
#include "tables/Activations.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

std::optional<Node> buildFusedGemm(const Graph& graph, const Node& producer, const Node& node) {
    GemmNode gemm = *producer.as<GemmNode>();
    const Expression& expression = node.as<ElementwiseNode>()->expression;
    const std::vector<Term>& terms = expression.terms;
    const auto& [result, type, slice] = producer.outputs[0];
    const Operand& output = node.outputs[0];
    const auto loadsResult = [&, result = result](const Term& term) {
        return term.isLoad() && graph.getOperand(node, term.view.source).value == result;
    };
    const auto loadsInOrder = [dtype = type.dtype](const Term& term) {
        return term.isLoad() && term.dtype == dtype && term.view.isIdentity();
    };
    if (gemm.hasResidual || !gemm.epilogue.terms.empty() || type.dtype != output.type.dtype ||
        type.storedCount() != output.type.storedCount() ||
        std::any_of(terms.begin(), terms.end(),
                    [&](const Term& term) { return loadsResult(term) && !loadsInOrder(term); })) {
        return std::nullopt;
    }

    int root = expression.root();
    FusionRole finalClamp;
    if (const FusionRole& role = terms[root].role; role.kind == FusionKind::Clamp && role.low <= role.high) {
        finalClamp = role;
        root = terms[root].arguments[0];
    }
    std::optional<Operand> residual;
    if (const Term& sum = terms[root];
        sum.role.kind == FusionKind::Sum && !(sum.role.clamps() && finalClamp.clamps())) {
        for (size_t index = 0; index < 2 && !residual; ++index) {
            const Term& addend = terms[sum.arguments[index]];
            if (loadsInOrder(addend) && !loadsResult(addend) &&
                graph.getOperand(node, addend.view.source).type.storedBytes() >= type.storedBytes()) {
                residual = {graph.getOperand(node, addend.view.source).value, type};
                finalClamp = sum.role.clamps() ? sum.role : finalClamp;
                root = sum.arguments[1 - index];
            }
        }
    }

    ExpressionBuilder builder = {producer.inputs};
    const bool isActivation =
        terms[root].role.kind == FusionKind::Activation && loadsResult(terms[terms[root].arguments[0]]);
    if (isActivation && !gemm.clamps() && gemm.activation == 0) {
        gemm.activation = findActivation(terms[root].operation);
    } else if (!loadsResult(terms[root]) || gemm.clamps()) {
        int accumulator = addActivatedAccumulator(builder.expression, std::exchange(gemm.activation, 0));
        accumulator = gemm.clamps() ? builder.expression.addClamp(gemm.low, gemm.high) : accumulator;
        builder.expression.append(expression, root, [&](const Term& load) {
            return loadsResult(load) ? accumulator : builder.addLoad(graph, node, load);
        });
    }
    gemm.epilogue = std::move(builder.expression);
    gemm.low = finalClamp.low;
    gemm.high = finalClamp.high;
    gemm.hasResidual = residual.has_value();
    if (residual) {
        builder.inputs.push_back(*residual);
    }
    gemm.fusedInputCount += builder.inputs.size() - producer.inputs.size();
    return Node{std::move(gemm), std::move(builder.inputs), {{output.value, type}}};
}

}  // namespace

void fuseEpilogue(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        for (size_t index = node.as<ElementwiseNode>() != nullptr ? node.inputs.size() : 0; index-- > 0;) {
            Node* producer = graph.getSoleProducer(node.inputs[index].value);
            if (producer == nullptr || producer->as<GemmNode>() == nullptr || producer->outputs.size() > 1) {
                continue;
            }
            std::optional<Node> fused = buildFusedGemm(graph, *producer, node);
            if (fused && costModel.isFusionProfitable(*producer, *fused, node.outputs[0].type.storedBytes())) {
                graph.eraseNode(*producer);
                graph.replaceNode(node, std::move(*fused));
                break;
            }
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
