// Matches a normalisation between a transpose of a channels-last image and its inverse, with an elementwise node after
// it.
#include "core/passes/FuseReductions.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Returns the extents, if `copy` makes each row of `kind` from a group of channels of `source`.
std::optional<GroupNorm> getGroupExtents(const StridedCopy& copy, const TensorType& source, const NormaliseNode& kind) {
    if (copy.axes.size() < 2 || kind.rows.innerSize != 1 || kind.gain != kNoBuffer) {
        return std::nullopt;
    }
    const int64_t pixels = copy.axes.back().size;
    const int64_t channels = copy.axes.end()[-2].size;
    const int64_t images = copy.reads() / (channels * pixels);
    const int64_t pitch = roundUp(channels, kChannelPack);
    const int64_t width = kind.rows.length / pixels;
    const StridedCopy transpose =
        makeStridedCopy(0, {images, channels, pixels}, {pixels * pitch, 1, pitch}, {channels * pixels, pixels, 1});
    if (!hasSameOffsets(copy, transpose) || kind.rows.length % pixels != 0 || channels % width != 0 ||
        copy.reads() != kind.rows.outerSize * kind.rows.length || source.storedCount() < images * pixels * pitch) {
        return std::nullopt;
    }
    return GroupNorm{images, pixels, channels, width, {kind.kernel.op, kind.isCentred, kind.epsilon}};
}

}  // namespace

bool isGroupNorm(const Node& producer, const Node& node) {
    const StridedCopy* copy = producer.getSoleCopy();
    const auto* kind = node.as<NormaliseNode>();
    return copy != nullptr && kind != nullptr && getGroupExtents(*copy, producer.inputs[copy->source].type, *kind);
}

std::optional<ReductionMatch> matchGroupNorm(const Graph& graph, Node& node, const CostModel& costModel) {
    const auto* kind = node.as<NormaliseNode>();
    const Value* input = kind != nullptr ? &graph.values[node.inputs[0].value] : nullptr;
    Node* producer = input != nullptr && input->producers.size() == 1 ? input->producers[0] : nullptr;
    const StridedCopy* transpose =
        producer != nullptr && graph.isMovable(*producer) ? producer->getSoleCopy() : nullptr;
    if (transpose == nullptr || !getFloatExpression(producer)) {
        return std::nullopt;
    }
    const Operand image = producer->inputs[transpose->source];
    const Operand& result = node.outputs[0];
    std::optional<GroupNorm> norm = getGroupExtents(*transpose, image.type, *kind);
    Node* consumer = graph.getSoleConsumer(result.value);
    std::optional<Expression> expression = getFloatExpression(consumer);
    if (!norm || !expression || image.type.dtype != node.inputs[0].type.dtype) {
        return std::nullopt;
    }
    std::vector<Node*> nodes = {&node, consumer};
    if (graph.getSoleProducer(node.inputs[0].value) != nullptr) {
        nodes.insert(nodes.begin(), producer);
    }

    const auto isResult = [&](const Term& term) {
        return term.isLoad() && graph.getOperand(*consumer, term.view.source).value == result.value;
    };
    const auto isChannelsLast = [&] {
        return std::all_of(expression->terms.begin(), expression->terms.end(), [&](const Term& term) {
            return !isResult(term) ||
                   (term.dtype == result.type.dtype && hasSameOffsets(term.view, invertCopy(*transpose)));
        });
    };
    if (!isChannelsLast()) {
        Node* next = graph.getSoleConsumer(consumer->outputs[0].value);
        const StridedCopy* inverse = next != nullptr ? next->getSoleCopy() : nullptr;
        if (inverse == nullptr || next->outputs[0].type.dtype != consumer->outputs[0].type.dtype ||
            !expression->reindex(*inverse) || !isChannelsLast()) {
            return std::nullopt;
        }
        nodes.push_back(next);
    }
    ExpressionBuilder builder = {{image}};
    builder.expression.append(*expression, expression->root(), [&](const Term& load) {
        return isResult(load) ? builder.expression.addTerm({Term::Kind::Accumulator, DataType::Float32})
                              : builder.addLoad(graph, *consumer, load);
    });
    norm->epilogue = builder.expression;
    const Node fused = {FusedReductionNode{*norm}, builder.inputs, nodes.back()->outputs};
    const int64_t storedCount = norm->imageCount * norm->pixelCount * roundUp(norm->channelCount, kChannelPack);
    const bool isValid = fused.outputs[0].type.storedCount() == storedCount && costModel.isSupported(fused);
    return isValid ? std::optional(ReductionMatch{fused, nodes}) : std::nullopt;
}

}  // namespace MNN::CUDA::inline opgen
