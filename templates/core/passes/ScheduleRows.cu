// Orders the members of a RowGroup into steps on one row of registers.
#include "core/passes/RowGroup.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

class RowScheduler {
public:
    RowScheduler(const Graph& graph, const RowGroup& group)
        : mGraph(graph), mGroup(group), mRows{group.rowCount, group.length} {}

    std::optional<Node> schedule() {
        for (const RowGroup::Member& member : mGroup.members) {
            addMember(member);
        }
        if (!mIsValid || mOutputs.empty()) {
            return std::nullopt;
        }
        // Inputs come first, so their number must be known before any other buffer's index is.
        forEachBuffer([&](ValueId& value) {
            if (mGroup.findProducer(value) == nullptr && !contains(mBuffers, value)) {
                mBuffers.push_back(value);
                mInputs.push_back({value, mGraph.values[value].type});
            }
        });
        mBuffers.insert(mBuffers.end(), mStored.begin(), mStored.end());
        mBuffers.insert(mBuffers.end(), mScratch.begin(), mScratch.end());
        forEachBuffer([&](ValueId& value) {
            value = static_cast<BufferId>(std::find(mBuffers.begin(), mBuffers.end(), value) - mBuffers.begin());
        });
        return Node{FusedReductionNode{mRows}, mInputs, mOutputs};
    }

private:
    static bool contains(const std::vector<ValueId>& values, ValueId value) {
        return std::find(values.begin(), values.end(), value) != values.end();
    }

    template <typename Visit>
    void forEachBuffer(Visit visit) {
        for (RowStep& step : mRows.steps) {
            for (Term& term : step.expression.terms) {
                if (term.isLoad()) {
                    visit(term.view.source);
                }
            }
            for (BufferId* buffer : {&step.gain, &step.bias, &step.results}) {
                if (*buffer != kNoBuffer) {
                    visit(*buffer);
                }
            }
        }
    }

    // Whether the value must be stored. The fused node is invalid if a consumer outside the group would precede it.
    bool isUsedOutside(ValueId value) {
        bool result = !mGraph.values[value].isIntermediate;
        for (const Node* consumer : mGraph.values[value].consumers) {
            const bool isOutside = mGroup.findMember(consumer) == nullptr;
            mIsValid = mIsValid && (!isOutside || consumer->position > mGroup.members.back().node->position);
            result = result || isOutside;
        }
        return result;
    }

    void addMember(const RowGroup::Member& member) {
        const auto& [node, ownExpression, result] = member;
        const ValueId value = result.view.source;
        const bool isStored = isUsedOutside(value);
        const Expression expression = substituteInlined(ownExpression);
        if (const auto* reduce = node->as<ReduceNode>()) {
            RowStep step = {RowStep::Kind::Reduce, bindRegisters(expression), {reduce->kernel.op}};
            step.results = value;
            mRows.steps.push_back(step);
            if (!isStored) {
                mScratch.push_back(value);
                mInlined[value].addLoad(result.view, DataType::Float32);
            }
        } else if (const auto* kind = node->as<NormaliseNode>()) {
            const auto getValue = [&, owner = node](BufferId buffer) {
                return buffer != kNoBuffer ? mGraph.getOperand(*owner, buffer).value : kNoBuffer;
            };
            addMap(expression);
            mRows.steps.push_back({RowStep::Kind::Normalise,
                                   {},
                                   {kind->kernel.op, kind->isCentred, kind->epsilon},
                                   getValue(kind->gain),
                                   getValue(kind->bias)});
            mRows.steps.back().roundsInput = kind->isSoftmax && node->inputs[0].type.dtype == DataType::Float16;
            mResident = {result};
        } else if (!isStored &&
                   (isBroadcast(result.view) || expression.root() == 0 || mGraph.getConsumers(value).size() == 1)) {
            mInlined[value] = expression;
        } else {
            addMap(expression);
            mResident.push_back(result);
        }
        if (isStored && node->as<ReduceNode>() == nullptr) {
            mRows.steps.push_back({RowStep::Kind::Store, {{result}}});
        }
        if (isStored) {
            mStored.push_back(value);
            mOutputs.push_back(node->outputs[0]);
        }
    }

    Expression substituteInlined(const Expression& expression) {
        Expression result;
        const auto addLoad = [&](const Term& load) { return result.addTerm(load); };
        result.append(expression, expression.root(), [&](const Term& load) {
            const RowGroup::Member* producer = mGroup.findProducer(load.view.source);
            mIsValid = mIsValid && (producer == nullptr || isSameLoad(load, producer->result));
            const auto inlined = mInlined.find(load.view.source);
            return inlined != mInlined.end() ? result.append(inlined->second, inlined->second.root(), addLoad)
                                             : addLoad(load);
        });
        return result;
    }

    static bool isSameLoad(const Term& first, const Term& second) {
        return first.view.source == second.view.source && first.dtype == second.dtype &&
               hasSameOffsets(first.view, second.view);
    }

    // Whether the first step can load both arguments of the expression and add them.
    bool isAlignedSum(const Expression& expression) const {
        const std::vector<Term>& terms = expression.terms;
        const Term* sum = expression.getSoleOperation();
        return sum != nullptr && sum->role.kind == FusionKind::Sum && !sum->role.clamps() && terms.size() == 3 &&
               sum->arguments.size() == 2 && terms[0].dtype == terms[1].dtype && mRows.hasAlignedRows(terms[0].view) &&
               mRows.hasAlignedRows(terms[1].view);
    }

    // Returns `expression` with the accumulator for the row in the registers. The first call loads one.
    Expression bindRegisters(const Expression& expression) {
        if (mRows.steps.empty() && isAlignedSum(expression)) {
            mRows.steps.push_back({RowStep::Kind::Load, expression});
            return {};
        }
        for (const Term& term : expression.terms) {
            if (mRows.steps.empty() && term.isLoad() && isFloat(term.dtype) && !isBroadcast(term.view) &&
                mRows.hasContiguousRows(term.view)) {
                mRows.steps.push_back({RowStep::Kind::Load, {{term}}});
                mResident = {term};
            }
        }
        Expression result;
        result.append(expression, expression.root(), [&](const Term& load) {
            if (std::any_of(mResident.begin(), mResident.end(),
                            [&](const Term& each) { return isSameLoad(load, each); })) {
                return result.addTerm({Term::Kind::Accumulator, DataType::Float32});
            }
            const ValueId value = load.view.source;
            const bool isInMemory =
                mGroup.findProducer(value) == nullptr || contains(mStored, value) || contains(mScratch, value);
            mIsValid = mIsValid && isInMemory && !isSlowLoad(load.view, load.dtype);
            return result.addTerm(load);
        });
        return result.terms.back().kind == Term::Kind::Accumulator ? Expression{} : result;
    }

    void addMap(const Expression& expression) {
        if (Expression bound = bindRegisters(expression); !bound.terms.empty()) {
            mRows.steps.push_back({RowStep::Kind::Map, std::move(bound)});
            mResident.clear();
        }
    }

    const Graph& mGraph;
    const RowGroup& mGroup;
    FusedRows mRows;
    bool mIsValid = true;
    std::map<ValueId, Expression> mInlined;  // results that their consumers evaluate
    std::vector<Term> mResident;             // the loads that equal the row in the registers
    std::vector<ValueId> mStored, mScratch, mBuffers;
    std::vector<Operand> mInputs, mOutputs;
};

}  // namespace

std::optional<Node> scheduleRows(const Graph& graph, const RowGroup& group) {
    return RowScheduler(graph, group).schedule();
}

}  // namespace MNN::CUDA::inline opgen
