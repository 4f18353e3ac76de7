#include "core/passes/ConvRewriting.hpp"

#include <tuple>

#include "plan/copy/CopyComposition.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

Node* findProducingCopy(const Graph& graph, ValueId value) {
    const std::vector<Node*>& producers = graph.values[value].producers;
    const bool isCopy = producers.size() == 1 && producers[0]->as<CopyNode>() && graph.isMovable(*producers[0]);
    return isCopy ? producers[0] : nullptr;
}

void eraseUnusedCopies(Graph& graph, ValueId value) {
    Node* copy = findProducingCopy(graph, value);
    if (copy != nullptr && graph.values[value].isIntermediate && graph.values[value].consumers.empty()) {
        eraseWithCopies(graph, *copy);
    }
}

// Constants are computed before all other nodes, so that their consumers may move.
Node& findConstantsEnd(Graph& graph) {
    return *std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
        return !node.outputs.empty() && !graph.values[node.outputs[0].value].isConstant;
    });
}

// Whether `node` adds each of its inputs once, element by element.
bool isAddition(const Node& node) {
    const auto* elementwise = node.as<ElementwiseNode>();
    const auto isSumOrLoad = [&](const Term& term) {
        return term.isLoad() ? term.dtype == node.outputs[0].type.dtype && term.view.isIdentity()
                             : term.role.kind == FusionKind::Sum && !term.role.clamps();
    };
    return elementwise != nullptr && node.inputs.size() > 1 &&
           elementwise->expression.terms.size() == 2 * node.inputs.size() - 1 &&
           std::all_of(elementwise->expression.terms.begin(), elementwise->expression.terms.end(), isSumOrLoad);
}

bool collectSummands(const Graph& graph, Node& node, ConvSum& sum) {
    if (getResidentConv(graph, &node) != nullptr) {
        sum.convs.push_back(&node);
        return haveSameShape(graph, *sum.convs[0], node) && (sum.additions.empty() || !node.as<GemmNode>()->clamps());
    }
    sum.additions.push_back(&node);
    return isAddition(node) && std::all_of(node.inputs.begin(), node.inputs.end(), [&](const Operand& input) {
               Node* producer = graph.getSoleProducer(input.value);
               return producer != nullptr && graph.values[input.value].consumers.size() == 1 &&
                      hasSameLayout(producer->outputs[0].type, node.outputs[0].type) &&
                      collectSummands(graph, *producer, sum);
           });
}

Operand addConstants(Graph& graph, Term addition, const Operand& first, const Operand& second) {
    const TensorType& type = first.type;
    Expression expression;
    addition.arguments = {expression.addLoad(makeTensorCopy(0, type, type), type.dtype),
                          expression.addLoad(makeTensorCopy(1, type, type), type.dtype)};
    expression.addTerm(std::move(addition));
    return graph.insertNode(findConstantsEnd(graph), ElementwiseNode{std::move(expression)}, {first, second}, type);
}

}  // namespace

const ConvRequest* getResidentConv(const Graph& graph, const Node* node) {
    const auto* gemm = node != nullptr ? node->as<GemmNode>() : nullptr;
    const bool isResident = gemm != nullptr && node->inputs.size() == 3 && node->inputs[1].type.isConstant &&
                            graph.values[node->inputs[1].value].isConstant &&
                            graph.values[node->inputs[2].value].isConstant && graph.isMovable(*node);
    return isResident ? std::get_if<ConvRequest>(&gemm->problem) : nullptr;
}

bool haveSameShape(const Graph& graph, const Node& first, const Node& second) {
    const auto getShape = [&](const Node& node) {
        const ConvRequest& request = *getResidentConv(graph, &node);
        return std::tuple(node.inputs[0].type.dtype, node.inputs[0].type.shape, node.inputs[1].type.shape,
                          node.outputs[0].type.shape, request.low, request.high, listWindowSettings(request));
    };
    return getShape(first) == getShape(second);
}

std::optional<ConvSum> findConvSum(const Graph& graph, Node& node) {
    ConvSum sum;
    return collectSummands(graph, node, sum) ? std::optional(std::move(sum)) : std::nullopt;
}

void replaceConvSum(Graph& graph, const ConvSum& sum, Node conv) {
    Node& last = *(sum.additions.empty() ? sum.convs : sum.additions)[0];
    conv.inputs[2] = sum.convs[0]->inputs[2];
    for (size_t index = 1; index < sum.convs.size(); ++index) {
        const Term& addition = last.as<ElementwiseNode>()->expression.terms.back();
        conv.inputs[2] = addConstants(graph, addition, conv.inputs[2], sum.convs[index]->inputs[2]);
    }
    conv.outputs[0].value = last.outputs[0].value;
    const ValueId replacedInput = last.inputs[0].value;
    graph.replaceNode(last, std::move(conv));
    eraseUnusedCopies(graph, replacedInput);
    for (const auto* nodes : {&sum.additions, &sum.convs}) {
        for (Node* node : *nodes) {
            if (node != &last) {
                eraseWithCopies(graph, *node);
            }
        }
    }
}

TensorType getJoinedType(TensorType part, int axis, size_t count) {
    part.shape[axis] *= static_cast<int64_t>(count);
    return part;
}

StridedCopy makePartView(const Operand& part, const TensorType& joined, int axis, size_t index, PartOrder order) {
    const bool isInterleaved = order == PartOrder::Interleaved;
    const int64_t extent = part.type.shape[axis];
    Ints strides = joined.strides();
    const int64_t offset = static_cast<int64_t>(index) * (isInterleaved ? 1 : extent) * strides[axis];
    strides[axis] *= isInterleaved ? joined.shape[axis] / extent : 1;
    StridedCopy view = makeStridedCopy(part.value, part.type.shape, part.type.strides(), strides);
    view.targetOffset = offset;
    return view;
}

bool traceView(const Graph& graph, const StridedCopy& view, DataType dtype, Views& views) {
    const Node* producer = findProducingCopy(graph, view.source);
    if (producer == nullptr || producer->outputs[0].type.dtype != dtype) {
        return false;
    }
    Views traced;
    for (StridedCopy copy : producer->as<CopyNode>()->copies) {
        copy.source = producer->inputs[copy.source].value;
        if (!composeCopies(simplifyCopy(std::move(copy)), view, traced)) {
            return false;
        }
    }
    views.insert(views.end(), traced.begin(), traced.end());
    return true;
}

Node makeCopyNode(const Graph& graph, Views views, const Operand& output) {
    std::vector<Operand> inputs;
    std::map<ValueId, BufferId> buffers;
    views = mergeCopies(std::move(views));
    for (StridedCopy& view : views) {
        const auto [entry, isNew] = buffers.try_emplace(view.source, static_cast<BufferId>(inputs.size()));
        if (isNew) {
            inputs.push_back({view.source, graph.values[view.source].type});
        }
        view.source = entry->second;
    }
    return {CopyNode{std::move(views)}, std::move(inputs), {output}};
}

Operand gatherViews(Graph& graph, Node& next, Views views, const TensorType& type) {
    Node node = makeCopyNode(graph, std::move(views), {{}, type});
    const StridedCopy* copy = node.getSoleCopy();
    if (copy != nullptr && copy->isIdentity() && type.storedBytes() <= node.inputs[0].type.storedBytes()) {
        return {node.inputs[0].value, type};
    }
    return graph.insertNode(next, std::move(node.kind), std::move(node.inputs), type);
}

Operand gatherConstants(Graph& graph, Views views, const TensorType& type) {
    return gatherViews(graph, findConstantsEnd(graph), std::move(views), type);
}

Operand joinConstants(Graph& graph, const std::vector<Node*>& nodes, size_t input, int axis, PartOrder order) {
    const TensorType joined = getJoinedType(nodes[0]->inputs[input].type, axis, nodes.size());
    Views views;
    for (const Node* node : nodes) {
        views.push_back(makePartView(node->inputs[input], joined, axis, views.size(), order));
    }
    return gatherConstants(graph, std::move(views), joined);
}

void eraseWithCopies(Graph& graph, Node& node) {
    const std::vector<Operand> inputs = node.inputs;
    graph.eraseNode(node);
    for (const Operand& input : inputs) {
        eraseUnusedCopies(graph, input.value);
    }
}

}  // namespace MNN::CUDA::inline opgen
