#include "plan/elementwise/ElementwisePlan.hpp"

#include <unordered_map>

#include "tables/Operations.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Returns the index in kOperations, or -1.
int findOperation(const Expression& expression, const Term& term) {
    static const auto indices = [] {
        std::unordered_map<std::string, int> result;
        for (int index = 0; kOperations[index].name != nullptr; ++index) {
            result.emplace(std::string(kOperations[index].name) + " " + kOperations[index].signature, index);
        }
        return result;
    }();
    std::string key = term.operation + " ";
    for (const int argument : term.arguments) {
        key += isFloat(expression.terms[argument].dtype) ? 'f' : 'i';
    }
    const auto found = indices.find(key + (isFloat(term.dtype) ? 'f' : 'i'));
    return found != indices.end() ? found->second : -1;
}

// Each axis is extended up to the target stride of the next, so that the axes cover the padding too.
Status compileInput(const Term& load, int64_t elementCount, ProgramInput& input) {
    OPGEN_TRY(getProgramType(load.dtype, input.type));
    StridedCopy view = load.view;
    if (view.axes.back().target != 1) {
        view.axes.push_back({1, 0, 1});
    }
    int64_t outerStride = elementCount;
    for (StridedAxis& axis : view.axes) {
        OPGEN_TRY(require(view.targetOffset == 0 && axis.target > 0 && outerStride % axis.target == 0,
                          "a view does not follow the iteration space"));
        axis.size = outerStride / axis.target;
        outerStride = axis.target;
    }
    const StridedAxis row = view.axes.back();
    const int64_t vectorLanes = kVectorBytes / getElementSize(load.dtype);
    const bool isOneRow = view.axes.size() == 1;
    const bool hasWholePacks = isOneRow || row.size % kProgramLanes == 0;
    int64_t alignment = view.sourceOffset;
    for (auto axis = view.axes.begin(); axis + 1 != view.axes.end(); ++axis) {
        alignment |= axis->source;
    }
    input.access = !hasWholePacks                                    ? ProgramInput::Access::Gather
                   : row.source == 0                                 ? ProgramInput::Access::Broadcast
                   : row.source == 1 && alignment % vectorLanes == 0 ? ProgramInput::Access::Vector
                                                                     : ProgramInput::Access::Gather;
    input.offset = static_cast<uint32_t>(view.sourceOffset);
    input.lastOffset = static_cast<uint32_t>(load.view.getSourceRange().high);

    view.axes.erase(view.axes.begin(), view.axes.begin() + (!isOneRow && view.axes[0].source == 0));
    OPGEN_TRY(require(view.axes.size() <= kProgramAxes, "a view has too many axes"));
    input.rank = static_cast<uint16_t>(view.axes.size());
    std::transform(view.axes.rbegin(), view.axes.rend(), input.axes, [](const StridedAxis& axis) {
        return ProgramInput::Axis{makeFastDivmod(axis.size), static_cast<uint32_t>(axis.source)};
    });
    return {};
}

// Emits the terms in order. A result gets a temporary if any term but the next operation reads it.
class ProgramCompiler {
public:
    ProgramCompiler(const Expression& expression, bool isComplete, ElementwiseProgram& program)
        : mExpression(expression), mIsComplete(isComplete), mProgram(program), mLastUses(expression.terms.size()) {
        for (int index = 0; index <= expression.root(); ++index) {
            for (const int argument : expression.terms[index].arguments) {
                mLastUses[argument] = index;
            }
        }
        mSourceIndices.resize(expression.terms.size());
    }

    Status compile(std::vector<Pointer>& pointers) {
        const std::vector<Term>& terms = mExpression.terms;
        int inputCount = 0;
        for (int index = 0; index <= mExpression.root(); ++index) {
            if (terms[index].kind == Term::Kind::Accumulator) {
                OPGEN_TRY(setResult(index, 0));
            } else if (terms[index].isLoad()) {
                OPGEN_TRY(require(inputCount < kProgramInputs, "an expression has too many loads"));
                ProgramInput& input = mProgram.inputs[mSourceIndices[index] = inputCount++];
                OPGEN_TRY(compileInput(terms[index], mProgram.elementCount, input));
                OPGEN_TRY(
                    require(mIsComplete || input.access != ProgramInput::Access::Gather, "a view is not aligned"));
                pointers.push_back({&input.data, terms[index].view.source});
            }
        }
        for (int index = 0; index <= mExpression.root(); ++index) {
            OPGEN_TRY(terms[index].kind == Term::Kind::Operation ? emitOperation(index) : Status{});
        }
        if (!terms.empty() && terms.back().isLoad()) {
            emit(mExpression.root(), true, Instruction::kNoOperation);
        }
        OPGEN_TRY(require(mInstructions.size() <= kProgramInstructions && mAttributes.size() < kProgramAttributeWords,
                          "an expression is too long"));
        mProgram.instructionCount = static_cast<uint32_t>(mInstructions.size());
        std::copy(mInstructions.begin(), mInstructions.end(), mProgram.instructions);
        std::copy(mAttributes.begin(), mAttributes.end(), mProgram.attributes);
        return {};
    }

private:
    static constexpr int kNoTerm = -1;

    void emit(int argument, bool swaps, int opcode) {
        using Source = Instruction::Source;
        const Source source = argument == kNoTerm || argument == mAccumulator ? Source::Accumulator
                              : mExpression.terms[argument].isLoad()          ? Source::Input
                                                                              : Source::Temporary;
        const auto sourceIndex = static_cast<uint8_t>(argument != kNoTerm ? mSourceIndices[argument] : 0);
        mInstructions.push_back(
            {static_cast<uint16_t>(opcode), source, sourceIndex, swaps, Instruction::kNoTemporary, 0});
        mAccumulator = swaps ? argument : mAccumulator;
    }

    Status emitOperation(int index) {
        const Term& term = mExpression.terms[index];
        const int operation = findOperation(mExpression, term);
        if (operation < 0 || !(mIsComplete || kOperations[operation].isEmbedded)) {
            return {"the interpreter lacks " + term.operation};
        }
        const std::vector<int>& arguments = term.arguments;
        for (size_t position = arguments.size(); position-- > 2;) {
            emit(arguments[position], false, Instruction::kPush);
        }
        const int opcode = Instruction::kFirstOperation + operation;
        const int second = arguments.size() > 1 ? arguments[1] : kNoTerm;
        if (arguments[0] == mAccumulator) {
            emit(second, false, opcode);
        } else if (second == mAccumulator || second == kNoTerm) {
            emit(arguments[0], true, opcode);
        } else {
            emit(arguments[0], true, Instruction::kNoOperation);
            emit(second, false, opcode);
        }
        auto words =
            std::search(mAttributes.begin(), mAttributes.end(), term.attributes.begin(), term.attributes.end());
        if (words == mAttributes.end()) {
            words = mAttributes.insert(words, term.attributes.begin(), term.attributes.end());
        }
        mInstructions.back().attributeOffset = static_cast<uint8_t>(words - mAttributes.begin());
        return setResult(index, index + 1);
    }

    // Term `index` is now in the accumulator, and the terms from `next` on follow.
    Status setResult(int index, int next) {
        mAccumulator = index;
        const auto isOperation = [](const Term& term) { return term.kind == Term::Kind::Operation; };
        const auto terms = mExpression.terms.begin();
        if (mLastUses[index] <= std::find_if(terms + next, mExpression.terms.end(), isOperation) - terms) {
            return {};
        }
        int* const temporary = std::find_if(mFreeFrom, std::end(mFreeFrom), [&](int first) { return first <= next; });
        OPGEN_TRY(require(temporary != std::end(mFreeFrom), "an expression needs too many temporaries"));
        *temporary = mLastUses[index] + 1;
        if (mInstructions.empty()) {
            emit(kNoTerm, false, Instruction::kNoOperation);
        }
        mInstructions.back().savedTo = static_cast<uint8_t>(mSourceIndices[index] = temporary - mFreeFrom);
        return {};
    }

    const Expression& mExpression;
    const bool mIsComplete;
    ElementwiseProgram& mProgram;
    std::vector<int> mLastUses;
    Ints mSourceIndices;  // of each term: its input, or its temporary
    std::vector<Instruction> mInstructions;
    std::vector<uint32_t> mAttributes;
    int mFreeFrom[kProgramTemporaries] = {};  // the term after the last that reads each temporary
    int mAccumulator = kNoTerm - 1;
};

}  // namespace

Status getProgramType(DataType dtype, ProgramType& type) {
    type = dtype == DataType::Float16    ? ProgramType::Float16
           : dtype == DataType::BFloat16 ? ProgramType::BFloat16
                                         : ProgramType::Word;
    return require(isFloat(dtype) || dtype == DataType::Int32, "a program supports only floats and int32");
}

Status compileProgram(const Expression& expression, const TensorType& space, bool isComplete,
                      ElementwiseProgram& program, std::vector<Pointer>& pointers) {
    program = {};
    program.elementCount = static_cast<uint32_t>(space.storedCount());
    OPGEN_TRY(require(isComplete || program.elementCount % kProgramLanes == 0, "the last pack is partial"));
    return ProgramCompiler(expression, isComplete, program).compile(pointers);
}

Status planElementwise(const Expression& expression, const TensorType& output, int64_t outputPitch, Plan& plan) {
    if (outputPitch == 0 && planSoleOperation(expression, output, plan)) {
        return {};
    }
    ElementwiseKernelParams params{};
    std::vector<Pointer> pointers = {{&params.output, plan.output()}};
    OPGEN_TRY(getProgramType(output.dtype, params.outputType));
    OPGEN_TRY(compileProgram(expression, output, true, params.program, pointers));
    const int64_t columns = output.isPacked() ? output.shape[1]
                            : outputPitch > 0 ? output.shape.back()
                                              : output.count();
    const int64_t rowLength = columns + output.padding();
    OPGEN_TRY(require(outputPitch == 0 || (rowLength | outputPitch) % kProgramLanes == 0,
                      "the output's rows are not aligned"));
    params.rowLength = makeFastDivmod(rowLength);
    params.validColumns = static_cast<uint32_t>(columns);
    params.rowPitch = static_cast<uint32_t>(outputPitch > 0 ? outputPitch : rowLength);
    plan.addLaunch("elementwise", ceilDiv(output.storedCount(), kBlockSize * kProgramLanes), params, pointers);
    return {};
}

}  // namespace MNN::CUDA::inline opgen
