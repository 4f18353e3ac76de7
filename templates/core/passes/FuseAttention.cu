// Fuses GEMM, softmax and GEMM into an AttentionNode, with the scales, the masks and the transposes around them.
#include "core/passes/Lower.hpp"
#include "kernel/contraction/AttentionParams.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Matches outwards from a softmax.
class AttentionMatcher {
public:
    explicit AttentionMatcher(const Graph& graph) : mGraph(&graph) {}

    bool match(Node& softmax) {
        Node* node = mGraph->getSoleConsumer(softmax.outputs[0].value);
        const BatchedGemm* gemm = getPlainGemm(node);
        if (gemm == nullptr || node->inputs[gemm->left.buffer].value != softmax.outputs[0].value ||
            gemm->k != softmax.as<NormaliseNode>()->rows.length) {
            return false;
        }
        mAttention = {gemm->dtype, gemm->batchCount, gemm->m, gemm->k, 0, gemm->n};
        matchedNodes = {&softmax, node};
        return isDense(*node, gemm->left, gemm->m, gemm->k) && gemm->left.innerStride == 1 &&
               matchScores(softmax.inputs[0]) &&
               matchOperand(*node, gemm->right, gemm->n, gemm->k, mAttention.values) && matchOutput(node->outputs[0]);
    }

    Node buildNode() const {
        return {AttentionNode{mAttention}, mInputs, {mOutput}};
    }

    std::vector<Node*> matchedNodes;

private:
    static const BatchedGemm* getPlainGemm(const Node* node) {
        const auto* kind = node != nullptr ? node->as<GemmNode>() : nullptr;
        const bool isPlain = kind != nullptr && !kind->hasFusedOps() && !kind->clamps();
        const auto* gemm = isPlain ? std::get_if<BatchedGemm>(&kind->problem) : nullptr;
        return gemm != nullptr && gemm->bias.buffer == kNoBuffer && gemm->padding == 0 ? gemm : nullptr;
    }

    // The sole producer of a value, if that is one operation on two values, without a clamp, in one data type.
    struct Binary {
        Node* node;
        FusionKind kind;
        const Term* loads[2];

        const Operand& getOperand(size_t index) const {
            return node->inputs[loads[index]->view.source];
        }
    };

    std::optional<Binary> getBinaryProducer(const Operand& operand) const {
        Node* node = mGraph->getSoleProducer(operand.value);
        const auto* elementwise = node != nullptr ? node->as<ElementwiseNode>() : nullptr;
        const Term* term = elementwise != nullptr ? elementwise->expression.getSoleOperation() : nullptr;
        if (term == nullptr || term->arguments.size() != 2 || term->role.clamps() || !node->outputs[0].type.isFlat()) {
            return std::nullopt;
        }
        const std::vector<Term>& terms = elementwise->expression.terms;
        const Binary binary = {node, term->role.kind, {&terms[term->arguments[0]], &terms[term->arguments[1]]}};
        const auto isPlainInput = [&](const Term* load) {
            return load->dtype == mAttention.dtype && static_cast<size_t>(load->view.source) < node->inputs.size();
        };
        const bool isValid = isPlainInput(binary.loads[0]) && isPlainInput(binary.loads[1]) &&
                             binary.getOperand(0).value != binary.getOperand(1).value;
        return isValid ? std::optional(binary) : std::nullopt;
    }

    // Whether the operation reads all of argument `index`, in order.
    static bool readsInOrder(const Binary& binary, size_t index) {
        return binary.loads[index]->view.isIdentity() &&
               binary.getOperand(index).type.storedBytes() == binary.node->outputs[0].type.storedBytes();
    }

    BufferId addInput(const Operand& operand) {
        mInputs.push_back(operand);
        return static_cast<BufferId>(mInputs.size()) - 1;
    }

    // Whether the batch of [rows, k] matrices fills its value, in row-major or column-major order.
    bool isDense(const Node& node, const StridedMatrix& matrix, int64_t rows, int64_t k) const {
        const bool isContiguous = (matrix.innerStride == 1 && matrix.outerStride == k) ||
                                  (matrix.outerStride == 1 && matrix.innerStride == rows);
        return isContiguous && matrix.indices == kNoBuffer && matrix.offset == 0 &&
               (mAttention.batchCount == 1 || matrix.batchStride == rows * k) &&
               mGraph->values[node.inputs[matrix.buffer].value].type.storedBytes() ==
                   mAttention.batchCount * rows * k * getElementSize(mAttention.dtype);
    }

    // Absorbs the multiplications and divisions by scalars that produce `operand`, and returns their input.
    Operand absorbScales(Operand operand) {
        for (std::optional<Binary> binary;
             mAttention.scales.size() < kAttentionScales && (binary = getBinaryProducer(operand));) {
            const bool isDivisor = binary->kind == FusionKind::Quotient;
            const size_t scalar = isDivisor || binary->getOperand(1).type.count() == 1;
            if ((!isDivisor && binary->kind != FusionKind::Product) || binary->getOperand(scalar).type.count() != 1 ||
                !readsInOrder(*binary, 1 - scalar)) {
                break;
            }
            mAttention.scales.push_back({addInput(binary->getOperand(scalar)), isDivisor});
            matchedNodes.push_back(binary->node);
            operand = binary->getOperand(1 - scalar);
        }
        return operand;
    }

    // Matches Q K', and the additions of broadcast masks to it.
    bool matchScores(const Operand& operand) {
        const std::optional<Binary> add = getBinaryProducer(operand);
        if (!add || add->kind != FusionKind::Sum || mAttention.masks.size() == kAttentionMasks) {
            return matchFirstGemm(operand);
        }
        for (size_t scores = 0; scores < 2; ++scores) {
            std::optional<AttentionView> mask =
                makeView(add->loads[1 - scores]->view, mAttention.queryCount, mAttention.keyCount);
            if (!mask || !readsInOrder(*add, scores)) {
                continue;
            }
            AttentionMatcher attempt = *this;
            mask->buffer = attempt.addInput(add->getOperand(1 - scores));
            attempt.mAttention.masks.insert(attempt.mAttention.masks.begin(), *mask);
            if (attempt.matchScores(add->getOperand(scores))) {
                *this = std::move(attempt);
                matchedNodes.push_back(add->node);
                return true;
            }
        }
        return false;
    }

    bool matchFirstGemm(const Operand& scores) {
        Node* node = mGraph->getSoleProducer(absorbScales(scores).value);
        const BatchedGemm* gemm = getPlainGemm(node);
        if (gemm == nullptr || gemm->batchCount != mAttention.batchCount || gemm->m != mAttention.queryCount ||
            gemm->n != mAttention.keyCount) {
            return false;
        }
        matchedNodes.push_back(node);
        mAttention.headDim = gemm->k;
        return matchOperand(*node, gemm->left, gemm->m, gemm->k, mAttention.queries) &&
               matchOperand(*node, gemm->right, gemm->n, gemm->k, mAttention.keys);
    }

    // Absorbs one copy before a GEMM's operand, if its source is a valid view, and the scales on both sides of it.
    bool matchOperand(const Node& gemm, const StridedMatrix& matrix, int64_t rows, int64_t k, AttentionView& view) {
        if (!isDense(gemm, matrix, rows, k)) {
            return false;
        }
        const bool isRowMajor = matrix.innerStride == 1 && matrix.outerStride == k;
        const bool isValues = &view == &mAttention.values;
        const auto setSource = [&](const StridedCopy& copy) {
            return setAlignedView(view, copy, isRowMajor ? rows : k, isRowMajor ? k : rows, isRowMajor == isValues);
        };
        const auto getUnscaled = [&](const Operand& operand) { return isValues ? operand : absorbScales(operand); };
        Operand operand = getUnscaled(gemm.inputs[matrix.buffer]);
        Node* producer = mGraph->getSoleProducer(operand.value);
        const StridedCopy* copy = producer != nullptr ? producer->getSoleCopy() : nullptr;
        if (copy != nullptr && setSource(*copy)) {
            matchedNodes.push_back(producer);
            operand = getUnscaled(producer->inputs[copy->source]);
        } else if (!setSource(makeStridedCopy(0, {mAttention.batchCount * rows * k}, {1}, {1}))) {
            return false;
        }
        view.buffer = addInput(operand);
        return true;
    }

    // Absorbs a copy of the result, if that is a permutation whose inverse is a valid view.
    bool matchOutput(const Operand& result) {
        const auto setTarget = [&](const Operand& target, const StridedCopy& copy) {
            mOutput = target;
            return setAlignedView(mAttention.output, copy, mAttention.queryCount, mAttention.valueHeadDim);
        };
        Node* consumer = mGraph->getSoleConsumer(result.value);
        const StridedCopy* copy = consumer != nullptr ? consumer->getSoleCopy() : nullptr;
        if (copy != nullptr && consumer->inputs[copy->source].value == result.value &&
            consumer->outputs[0].type.storedBytes() == result.type.storedBytes() &&
            setTarget(consumer->outputs[0], invertCopy(*copy))) {
            matchedNodes.push_back(consumer);
            return true;
        }
        return setTarget(result, makeStridedCopy(0, {result.type.storedCount()}, {1}, {1}));
    }

    // Returns the source side of `copy`, whose target must be dense [batchCount, major, minor].
    std::optional<AttentionView> makeView(StridedCopy copy, int64_t major, int64_t minor) const {
        int64_t count = 1;
        for (auto axis = copy.axes.rbegin(); axis != copy.axes.rend(); count *= axis++->size) {
            if (axis->target != count || axis->source < 0) {
                return std::nullopt;
            }
        }
        AttentionView view = {kNoBuffer, copy.sourceOffset};
        for (const auto& [size, stride] : {std::pair(minor, &view.columnStride), std::pair(major, &view.rowStride)}) {
            if (copy.axes.empty() ? size > 1 : copy.axes.back().size % size != 0) {
                return std::nullopt;
            }
            if (size > 1) {
                StridedAxis& last = copy.axes.back();
                *stride = last.source;
                last = {last.size / size, last.source * size, 0};
                copy.axes.resize(copy.axes.size() - (last.size == 1));
            }
        }
        for (auto axis = copy.axes.rbegin(); axis != copy.axes.rend(); ++axis) {
            view.batchAxes.push_back({axis->size, axis->source});
        }
        const bool isValid = copy.targetOffset == 0 && count == mAttention.batchCount * major * minor &&
                             copy.axes.size() <= kAttentionBatchAxes;
        return isValid ? std::optional(view) : std::nullopt;
    }

    bool setAlignedView(AttentionView& view, const StridedCopy& copy, int64_t major, int64_t minor,
                        bool isTransposed = false) const {
        view = makeView(copy, major, minor).value_or(AttentionView{});
        if (isTransposed) {
            std::swap(view.rowStride, view.columnStride);
        }
        return view.hasAlignedRows(isTransposed ? major : minor, mAttention.dtype);
    }

    const Graph* mGraph;
    Attention mAttention{};
    std::vector<Operand> mInputs;
    Operand mOutput{};
};

}  // namespace

void fuseAttention(Graph& graph, const CostModel& costModel) {
    for (Node& node : graph.nodes) {
        AttentionMatcher matcher(graph);
        const auto* softmax = node.as<NormaliseNode>();
        const bool isRowSoftmax =
            softmax != nullptr && softmax->isSoftmax && softmax->rows.innerSize == 1 && softmax->gain == kNoBuffer;
        if (isRowSoftmax && matcher.match(node) && costModel.isSupported(matcher.buildNode())) {
            Node* last = &node;
            for (Node* matched : matcher.matchedNodes) {
                graph.eraseNode(*matched);
                last = matched->position > last->position ? matched : last;
            }
            graph.replaceNode(*last, matcher.buildNode());
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
