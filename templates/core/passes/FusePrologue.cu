// Fuses a per-channel scale, a per-channel bias and a clamp, in that order, into the pointwise convolution after them.
#include "core/passes/ExpressionBuilder.hpp"
#include "core/passes/Lower.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Matches from the result towards the image.
struct PrologueMatch {
    const std::vector<Term>& terms;
    int image;
    FusionRole clamp = {};
    const Term* scale = nullptr;
    const Term* bias = nullptr;

    bool match() {
        if (terms[image].role.kind == FusionKind::Clamp) {
            clamp = terms[image].role;
            image = terms[image].arguments[0];
        }
        if (const Term& term = terms[image]; term.role.kind == FusionKind::Affine && !term.role.clamps()) {
            image = term.arguments[0];
            scale = &terms[term.arguments[1]];
            bias = &terms[term.arguments[2]];
        } else {
            matchCoefficient(FusionKind::Sum, bias);
            matchCoefficient(FusionKind::Product, scale);
        }
        const auto isLoadOrNull = [](const Term* term) { return term == nullptr || term->isLoad(); };
        return terms[image].isLoad() && terms[image].view.isIdentity() && isLoadOrNull(scale) && isLoadOrNull(bias) &&
               clamp.low <= clamp.high;
    }

    void matchCoefficient(FusionKind kind, const Term*& coefficient) {
        const Term& term = terms[image];
        if (term.role.kind == kind && !(term.role.clamps() && (clamp.clamps() || bias != nullptr))) {
            const size_t index = terms[term.arguments[1]].isLoad() && isBroadcast(terms[term.arguments[1]].view);
            coefficient = &terms[term.arguments[index]];
            clamp = term.role.clamps() ? term.role : clamp;
            image = term.arguments[1 - index];
        }
    }
};

std::optional<Node> buildFusedGemm(const Graph& graph, const Node& producer, const Node& node) {
    const Expression& expression = producer.as<ElementwiseNode>()->expression;
    const TensorType& type = node.inputs[0].type;
    PrologueMatch match = {expression.terms, expression.root()};
    if (!match.match() || expression.terms[match.image].dtype != type.dtype) {
        return std::nullopt;
    }
    const Operand image = graph.getOperand(producer, expression.terms[match.image].view.source);
    if (image.type.storedBytes() != type.storedBytes()) {
        return std::nullopt;
    }
    GemmNode gemm = *node.as<GemmNode>();
    std::vector<Operand> inputs(node.inputs.begin(), node.inputs.end() - gemm.hasResidual);
    inputs[0].value = image.value;
    const auto addCoefficient = [&](const Term* load) -> std::optional<Term> {
        if (load == nullptr) {
            return std::nullopt;
        }
        Term coefficient = *load;
        coefficient.view.source = static_cast<BufferId>(inputs.size());
        inputs.push_back(graph.getOperand(producer, load->view.source));
        ++gemm.fusedInputCount;
        return coefficient;
    };
    gemm.prologue =
        Prologue{addCoefficient(match.scale), addCoefficient(match.bias), match.clamp.low, match.clamp.high};
    inputs.insert(inputs.end(), node.inputs.end() - gemm.hasResidual, node.inputs.end());
    return Node{std::move(gemm), std::move(inputs), node.outputs};
}

}  // namespace

void fusePrologue(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        const auto* gemm = node.as<GemmNode>();
        const bool isConv = gemm != nullptr && std::holds_alternative<ConvRequest>(gemm->problem);
        Node* producer = isConv ? graph.getSoleProducer(node.inputs[0].value) : nullptr;
        if (producer == nullptr || producer->as<ElementwiseNode>() == nullptr) {
            continue;
        }
        std::optional<Node> fused = buildFusedGemm(graph, *producer, node);
        if (fused && costModel.isFusionProfitable(node, *fused, node.inputs[0].type.storedBytes())) {
            graph.eraseNode(*producer);
            graph.replaceNode(node, std::move(*fused));
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
