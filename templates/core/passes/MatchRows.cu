// Grows a RowGroup around a reduction or a normalisation, and keeps the one that saves the most time.
#include "core/passes/RowGroup.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

constexpr size_t kMaxRowProducers = 3;
constexpr size_t kMaxRowMembers = 12;

// Times are estimates, in the bytes that memory moves meanwhile. An interpreted term takes some 30 instructions per
// pack.
constexpr double kLaunchCost = 4 << 20;
constexpr double kTermCostPerElement = 0.4;

// The cost of a byte in the kernel with the interpreter, whose occupancy is low, and there with scalar accesses.
constexpr double kProgramByteCost = 1.5;
constexpr double kUnalignedByteCost = 3;

const Extents* getReducedExtents(const Node& node) {
    if (const auto* reduce = node.as<ReduceNode>()) {
        return reduce->validColumns == reduce->extents.innerSize ? &reduce->extents : nullptr;
    }
    return node.as<NormaliseNode>() != nullptr ? &node.as<NormaliseNode>()->rows : nullptr;
}

// Whether `view` reads each of the first elements of its source once.
bool isPermutation(const StridedCopy& view) {
    const StridedCopy inverse = invertCopy(view);
    const OffsetRange range = inverse.getTargetRange();
    return !inverse.isReduction() && inverse.hasUniqueTargets() && range.low == 0 && range.high + 1 == view.reads();
}

class RowGroupBuilder {
public:
    RowGroupBuilder(const Graph& graph, const Extents& extents)
        : group{extents.outerSize * extents.innerSize, extents.length}, mGraph(&graph) {}

    bool addReduction(Node& node) {
        const auto [outerSize, length, innerSize] = *getReducedExtents(node);
        const Operand& input = node.inputs[0];
        if (length != group.length || outerSize * innerSize != group.rowCount || !isFloat(input.type.dtype)) {
            return false;
        }
        const StridedCopy rows = makeStridedCopy(input.value, {outerSize, innerSize, length},
                                                 {length * innerSize, 1, innerSize}, {innerSize * length, length, 1});
        Expression expression;
        expression.addLoad(rows, input.type.dtype);
        return addMember(node, expression, node.as<ReduceNode>() != nullptr ? getScalarView() : rows);
    }

    // Adds a producer of the first member.
    bool addProducer() {
        const Expression expression = group.members.front().expression;
        return std::any_of(expression.terms.begin(), expression.terms.end(), [&](const Term& load) {
            if (!load.isLoad() || !isPermutation(load.view)) {
                return false;
            }
            const std::vector<Node*>& producers = mGraph->values[load.view.source].producers;
            return producers.size() == 1 && producers[0]->outputs.size() == 1 &&
                   producers[0]->outputs[0].type.count() == load.view.reads() &&
                   addElementwise(*producers[0], load.view);
        });
    }

    // Adds the first consumer outside the group. A group that skips it could not precede it.
    bool addConsumer() {
        Node* first = nullptr;
        for (const RowGroup::Member& member : group.members) {
            for (Node* consumer : mGraph->values[member.result.view.source].consumers) {
                const bool isEarlier = first == nullptr || consumer->position < first->position;
                first = isEarlier && group.findMember(consumer) == nullptr ? consumer : first;
            }
        }
        if (first == nullptr || first->outputs.size() != 1 || group.members.size() == kMaxRowMembers) {
            return false;
        }
        if (getReducedExtents(*first) != nullptr) {
            return addReduction(*first);
        }
        const std::optional<StridedCopy> view = findResultView(*first);
        return view && addElementwise(*first, *view);
    }

    RowGroup group;

private:
    // Of a value with one element for each row.
    StridedCopy getScalarView() const {
        return makeStridedCopy(0, {group.rowCount, group.length}, {1, 0}, {group.length, 1});
    }

    // Derives the view of a node's result from an input that the group accesses in full.
    std::optional<StridedCopy> findResultView(const Node& node) const {
        const std::optional<Expression> expression = getFloatExpression(&node);
        const int64_t count = node.outputs[0].type.count();
        if (!expression || count != group.rowCount * group.length) {
            return expression && count == group.rowCount ? std::optional(getScalarView()) : std::nullopt;
        }
        std::vector<Term> known;
        for (const RowGroup::Member& member : group.members) {
            known.insert(known.begin(), member.result);
            known.insert(known.end(), member.expression.terms.begin(), member.expression.terms.end());
        }
        for (Term& access : known) {
            for (const Term& load : expression->terms) {
                if (access.isLoad() && load.isLoad() &&
                    mGraph->getOperand(node, load.view.source).value == access.view.source &&
                    isPermutation(access.view) && isPermutation(load.view) &&
                    composeLayout(access.view, Side::Source, invertCopy(load.view))) {
                    return access.view;
                }
            }
        }
        return std::nullopt;
    }

    bool addElementwise(Node& node, const StridedCopy& resultView) {
        std::optional<Expression> expression = getFloatExpression(&node);
        if (!expression || !expression->reindex(resultView)) {
            return false;
        }
        for (Term& term : expression->terms) {
            term.view.source = term.isLoad() ? mGraph->getOperand(node, term.view.source).value : term.view.source;
        }
        return addMember(node, *expression, resultView);
    }

    bool addMember(Node& node, const Expression& expression, StridedCopy resultView) {
        const Operand& output = node.outputs[0];
        if (!mGraph->isMovable(node) || mGraph->values[output.value].isConstant || !isFloat(output.type.dtype) ||
            output.type.padding() > 0) {
            return false;
        }
        resultView.source = output.value;
        const auto isLater = [&](const RowGroup::Member& member) { return member.node->position > node.position; };
        group.members.insert(std::find_if(group.members.begin(), group.members.end(), isLater),
                             {&node, expression, {Term::Kind::Load, output.type.dtype, resultView}});
        return true;
    }

    const Graph* mGraph;
};

double countAccessedBytes(const Expression& expression) {
    double bytes = 0;
    for (const Term& term : expression.terms) {
        bytes += term.isLoad() ? static_cast<double>(invertCopy(term.view).writes()) * getElementSize(term.dtype) : 0;
    }
    return bytes;
}

double estimateSaving(const RowGroup& group, const FusedRows& rows) {
    double saving = -kLaunchCost;
    for (const RowGroup::Member& member : group.members) {
        saving += kLaunchCost + countAccessedBytes(member.expression) + countAccessedBytes({{member.result}});
    }
    const double byteCost = rows.isPlain()                    ? 1
                            : rows.length % kChannelPack == 0 ? kProgramByteCost
                                                              : kUnalignedByteCost;
    const auto elementCount = static_cast<double>(rows.rowCount * roundUp(rows.length, kChannelPack));
    for (const RowStep& step : rows.steps) {
        const bool isInterpreted = step.kind == RowStep::Kind::Map || step.kind == RowStep::Kind::Reduce;
        saving -= byteCost * countAccessedBytes(step.expression);
        saving -=
            isInterpreted ? kTermCostPerElement * elementCount * static_cast<double>(step.expression.terms.size()) : 0;
    }
    return saving;
}

}  // namespace

std::optional<ReductionMatch> matchRows(const Graph& graph, Node& node, const CostModel& costModel) {
    const Extents* extents = getReducedExtents(node);
    if (extents == nullptr || extents->length < 2) {
        return std::nullopt;
    }
    std::optional<ReductionMatch> best;
    double bestSaving = 0;
    RowGroupBuilder start(graph, *extents);
    for (bool hasGrown = start.addReduction(node); hasGrown;
         hasGrown = start.group.members.size() <= kMaxRowProducers && start.addProducer()) {
        RowGroupBuilder builder = start;
        do {
            const RowGroup& group = builder.group;
            const std::optional<Node> fused = group.members.size() > 1 ? scheduleRows(graph, group) : std::nullopt;
            const double saving =
                fused ? estimateSaving(group, std::get<FusedRows>(fused->as<FusedReductionNode>()->reduction)) : 0;
            if (saving > bestSaving && costModel.isSupported(*fused)) {
                bestSaving = saving;
                best = {*fused, {}};
                for (const RowGroup::Member& member : group.members) {
                    best->nodes.push_back(member.node);
                }
            }
        } while (builder.addConsumer());
    }
    return best;
}

}  // namespace MNN::CUDA::inline opgen
