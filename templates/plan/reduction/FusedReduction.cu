#include "plan/reduction/FusedReduction.hpp"

#include <numeric>

#include "kernel/reduction/ReductionParams.hpp"
#include "plan/elementwise/ElementwisePlan.hpp"
#include "tables/Rules.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// The blocks of a kernel with an interpreter that fit the registers of a multiprocessor.
constexpr int64_t kResidentBlocksPerSm = 2;

// A tile of channels is whole sectors of 16-bit floats, and at least two of them.
constexpr int64_t kSectorChannels = 16;
constexpr int64_t kMinTileChannels = 32;

// Up to this many pixels per thread take less time than a second launch.
constexpr int64_t kMaxUnsplitPixels = 8;

// Every block of the output pass reads the partial statistics of its tile.
constexpr int64_t kMaxTilePartials = 4096;

// Every block reads all weights of the first layer, and kBlockSize rows of the second's.
constexpr int64_t kMaxBlockWeights = 80 << 10;

template <typename Index>
Status findRule(const char* const* rules, const std::string& name, Index& index) {
    for (index = 0; rules[index] != nullptr && name != rules[index]; ++index) {
    }
    return require(rules[index] != nullptr, "the fused kernels lack this rule");
}

// Returns log2 of the most threads that each of `groupCount` groups can have in one block.
uint32_t divideBlock(int64_t groupCount) {
    return ceilLog2(kBlockSize) - ceilLog2(groupCount);
}

// Returns the axes of the row index of `view`, which has contiguous rows.
std::vector<StridedAxis> getRowAxes(const StridedCopy& view, int64_t length) {
    std::vector<StridedAxis> axes = view.axes;
    axes.back() = {axes.back().size / length, length, length};
    axes.resize(axes.size() - (axes.back().size == 1));
    return axes;
}

class RowCompiler {
public:
    RowCompiler(const FusedRows& rows, const Problem& problem, Plan& plan)
        : mRows(rows), mProblem(problem), mPlan(plan) {}

    Status addLaunch() {
        const auto& [rowCount, length, steps] = mRows;
        const bool isPlain = mRows.isPlain();
        const int64_t packs = ceilDiv(length, kProgramLanes);
        const int64_t threadsByLength = ceilDiv(packs, isPlain ? kPlainRowPacks : kProgramRowPacks);
        OPGEN_TRY(require(threadsByLength <= kBlockSize && steps.size() <= kRowSteps,
                          "the row is too long, or has too many steps"));
        OPGEN_TRY(requireIndexable(getSpace()));
        FusedRowsParams& params = mParams.rows;
        for (const RowStep& step : steps) {
            OPGEN_TRY(compileStep(step, params.instructions[params.instructionCount++]));
        }
        const int64_t residentThreads = kResidentBlocksPerSm * kBlockSize * mPlan.device().multiprocessorCount;
        const int64_t threadsByDevice = std::min({packs, residentThreads / rowCount, int64_t{kBlockSize}});
        params.rowCount = static_cast<uint32_t>(rowCount);
        params.length = static_cast<uint32_t>(length);
        params.groupBits = ceilLog2(std::max(threadsByLength, threadsByDevice));
        mPlan.addLaunch(isPlain ? "rows_plain" : "rows_programs", ceilDiv(rowCount, kBlockSize >> params.groupBits),
                        isPlain ? ParamsView(params) : ParamsView(mParams), mPointers);
        return {};
    }

private:
    using Opcode = RowInstruction::Opcode;

    TensorType getSpace() const {
        static_assert(kChannelPack == kProgramLanes);
        return {DataType::Float32, Layout::Packed, {mRows.rowCount, mRows.length}};
    }

    Status compileStep(const RowStep& step, RowInstruction& instruction) {
        switch (step.kind) {
            case RowStep::Kind::Load:
            case RowStep::Kind::Store:
                instruction.opcode = step.kind == RowStep::Kind::Store ? Opcode::Store
                                     : step.expression.root() > 0      ? Opcode::LoadSum
                                                                       : Opcode::Load;
                instruction.operand = mViewCount;
                for (const Term& term : step.expression.terms) {
                    OPGEN_TRY(term.isLoad() ? addView(term) : Status{});
                }
                return {};
            case RowStep::Kind::Map:
                instruction.opcode = Opcode::Map;
                return addProgram(step.expression, instruction);
            case RowStep::Kind::Reduce:
                return compileReduction(step, instruction);
            default:
                OPGEN_TRY(require(step.gain == kNoBuffer || mRows.length % kProgramLanes == 0,
                                  "the gain is not whole packs"));
                instruction.opcode = !step.normalisation.isCentred ? Opcode::NormaliseUncentred
                                     : step.roundsInput            ? Opcode::NormaliseRounded
                                                                   : Opcode::Normalise;
                instruction.epsilon = step.normalisation.epsilon;
                mPointers.insert(mPointers.end(), {{&instruction.gain, step.gain}, {&instruction.bias, step.bias}});
                return findRule(kNormaliseRules, step.normalisation.rule, instruction.rule);
        }
    }

    Status compileReduction(const RowStep& step, RowInstruction& instruction) {
        instruction.opcode = Opcode::Reduce;
        if (step.results < mPlan.firstScratch()) {
            OPGEN_TRY(getProgramType(mProblem.outputs[step.results - mPlan.output()].dtype, instruction.resultType));
        } else {
            instruction.resultType = ProgramType::Word;
            mPlan.addScratch(mRows.rowCount * getElementSize(DataType::Float32));
        }
        mPointers.push_back({&instruction.results, step.results});
        OPGEN_TRY(addProgram(step.expression, instruction));
        return findRule(kReduceRules, step.normalisation.rule, instruction.rule);
    }

    Status addView(const Term& load) {
        OPGEN_TRY(require(mViewCount < kRowViews && mRows.hasContiguousRows(load.view),
                          "there are too many views, or the rows of one are not contiguous"));
        const std::vector<StridedAxis> axes = getRowAxes(load.view, mRows.length);
        OPGEN_TRY(require(axes.size() <= kRowViewAxes, "a view has too many axes"));
        RowView& view = mParams.rows.views[mViewCount++];
        view.offset = static_cast<uint32_t>(load.view.sourceOffset);
        view.isAligned = mRows.hasAlignedRows(load.view);
        for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
            view.axes[view.rank++] = {makeFastDivmod(axis->size), static_cast<uint32_t>(axis->source)};
        }
        mPointers.push_back({&view.data, load.view.source});
        return getProgramType(load.dtype, view.type);
    }

    Status addProgram(Expression expression, RowInstruction& instruction) {
        instruction.operand = expression.terms.empty() ? RowInstruction::kNoProgram : mProgramCount;
        if (expression.terms.empty()) {
            return {};
        }
        OPGEN_TRY(require(mProgramCount < kRowPrograms, "there are too many programs"));
        const TensorType space = getSpace();
        for (Term& term : expression.terms) {
            OPGEN_TRY(require(!term.isLoad() || space.isFlat() ||
                                  composeLayout(term.view, Side::Target, makeTensorCopy(0, space, space.toDense())),
                              "a view does not follow the rows"));
        }
        return compileProgram(expression, space, true, mParams.programs[mProgramCount++], mPointers);
    }

    const FusedRows& mRows;
    const Problem& mProblem;
    Plan& mPlan;
    ProgramRowsParams mParams{};
    std::vector<Pointer> mPointers;
    uint8_t mViewCount = 0;
    uint8_t mProgramCount = 0;
};

Status planGroupNorm(const GroupNorm& norm, const Problem& problem, Plan& plan) {
    const int64_t pitch = roundUp(norm.channelCount, kChannelPack);
    const int64_t tileChannels = std::min(roundUp(kMinTileChannels, std::lcm(norm.groupWidth, kSectorChannels)), pitch);
    OPGEN_TRY(require(tileChannels <= kBlockSize * kProgramLanes, "the groups are too wide"));
    const int64_t tiles = ceilDiv(pitch, tileChannels);
    const int64_t tileGroups = tileChannels / norm.groupWidth;
    const int64_t pixelStep = kBlockSize / (tileChannels / kProgramLanes);
    OPGEN_TRY(require(pixelStep * pitch <= kMaxElements / kBlockSize, "there are too many channels"));
    const int64_t threadPixels = ceilDiv(norm.pixelCount, pixelStep);
    const int64_t chunksByDevice = kResidentBlocksPerSm * plan.device().multiprocessorCount / (norm.imageCount * tiles);
    const int64_t maxChunks =
        threadPixels > kMaxUnsplitPixels ? std::clamp<int64_t>(chunksByDevice, 1, kMaxTilePartials / tileGroups) : 1;
    const int64_t chunkPixels = ceilDiv(threadPixels, maxChunks) * pixelStep;
    const int64_t chunks = ceilDiv(norm.pixelCount, chunkPixels);
    const int64_t blocks = norm.imageCount * chunks * tiles;

    GroupNormKernelParams kernelParams{};
    GroupNormParams& params = kernelParams.norm;
    params.isCentred = norm.normalisation.isCentred;
    params.epsilon = norm.normalisation.epsilon;
    params.pixelCount = static_cast<uint32_t>(norm.pixelCount);
    params.channelCount = static_cast<uint32_t>(norm.channelCount);
    params.pitch = static_cast<uint32_t>(pitch);
    params.groupWidth = makeFastDivmod(norm.groupWidth);
    params.tiles = makeFastDivmod(tiles);
    params.tilePacks = makeFastDivmod(tileChannels / kProgramLanes);
    params.tileGroups = static_cast<uint32_t>(tileGroups);
    params.groupBits = divideBlock(tileGroups);
    params.chunks = makeFastDivmod(chunks);
    params.chunkPixels = static_cast<uint32_t>(chunkPixels);
    params.pixelStep = static_cast<uint32_t>(pixelStep);
    std::vector<Pointer> pointers = {{&params.input, 0}, {&params.output, plan.output()}};
    OPGEN_TRY(findRule(kNormaliseRules, norm.normalisation.rule, params.rule));
    OPGEN_TRY(getProgramType(problem.inputs[0].dtype, params.inputType));
    OPGEN_TRY(getProgramType(problem.outputs[0].dtype, params.outputType));
    OPGEN_TRY(compileProgram(norm.epilogue, problem.outputs[0], false, kernelParams.epilogue, pointers));
    if (chunks > 1) {
        pointers.push_back({&params.partials, plan.addScratch(blocks * tileGroups * sizeof(GroupStatistics))});
        plan.addLaunch("group_norm", blocks, kernelParams, pointers);
    }
    params.isOutputPass = true;
    plan.addLaunch("group_norm", blocks, kernelParams, pointers);
    return {};
}

Status planDenseChain(const DenseChain& chain, const Problem& problem, Plan& plan) {
    DenseChainParams params{};
    std::vector<Pointer> pointers = {{&params.input, 0}, {&params.output, plan.output()}};
    const int64_t rowCount = problem.outputs[0].shape[0];
    int64_t blockWeights = 0;
    for (int depth = 0; depth < 2; ++depth) {
        const auto& [weights, bias, epilogue, low, high] = chain.layers[depth];
        const Ints& shape = problem.inputs[weights].shape;
        const int64_t blockOutputs = std::min<int64_t>(roundUp(shape[0], kChannelPack), kBlockSize);
        OPGEN_TRY(require(shape[1] <= (depth == 0 ? kMaxDenseInputs : kBlockSize), "a layer has too many inputs"));
        DenseLayerParams& layer = params.layers[depth];
        layer.inputCount = static_cast<uint32_t>(shape[1]);
        layer.outputCount = static_cast<uint32_t>(shape[0]);
        layer.groupBits = divideBlock(blockOutputs);
        layer.low = low;
        layer.high = high;
        const TensorType space = {DataType::Float32, Layout::Packed, {rowCount, shape[0]}};
        OPGEN_TRY(compileProgram(epilogue, space, false, layer.epilogue, pointers));
        pointers.insert(pointers.end(), {{&layer.weights, weights}, {&layer.bias, bias}});
        blockWeights += blockOutputs * shape[1];
    }
    params.blocksPerRow = makeFastDivmod(ceilDiv(params.layers[1].outputCount, kBlockSize));
    const int64_t blocks = rowCount * params.blocksPerRow.value;
    OPGEN_TRY(
        require(blockWeights <= kMaxBlockWeights && (rowCount == 1 || blocks <= plan.device().multiprocessorCount),
                "two GEMMs are faster"));
    OPGEN_TRY(getProgramType(problem.outputs[0].dtype, params.type));
    plan.addLaunch("dense_chain", blocks, params, pointers);
    return {};
}

std::string formatRowStep(const RowStep& step) {
    const std::string expression = formatExpression(step.expression);
    switch (step.kind) {
        case RowStep::Kind::Store:
            return expression + " = _";
        case RowStep::Kind::Reduce:
            return "#" + std::to_string(step.results) + " = " + step.normalisation.rule + "(" + expression + ")";
        case RowStep::Kind::Normalise:
            return step.normalisation.rule;
        default:
            return expression;
    }
}

}  // namespace

bool FusedRows::hasAlignedRows(const StridedCopy& view) const {
    int64_t granularity = length | view.sourceOffset;
    for (auto axis = view.axes.begin(); axis + 1 != view.axes.end(); ++axis) {
        granularity |= axis->source;
    }
    return hasContiguousRows(view) && granularity % kProgramLanes == 0;
}

bool FusedRows::isPlain() const {
    const auto isAligned = [&](const Term& term) { return !term.isLoad() || hasAlignedRows(term.view); };
    return length <= kPlainRowPacks * kProgramLanes * kBlockSize &&
           std::all_of(steps.begin(), steps.end(), [&](const RowStep& step) {
               const std::vector<Term>& terms = step.expression.terms;
               return step.kind != RowStep::Kind::Map && step.kind != RowStep::Kind::Reduce &&
                      std::all_of(terms.begin(), terms.end(), isAligned);
           });
}

Status planFusedReduction(const FusedReduction& reduction, const Problem& problem, Plan& plan) {
    if (const auto* rows = std::get_if<FusedRows>(&reduction)) {
        return RowCompiler(*rows, problem, plan).addLaunch();
    }
    const auto* norm = std::get_if<GroupNorm>(&reduction);
    return norm != nullptr ? planGroupNorm(*norm, problem, plan)
                           : planDenseChain(std::get<DenseChain>(reduction), problem, plan);
}

std::string formatFusedReduction(const FusedReduction& reduction) {
    if (const auto* rows = std::get_if<FusedRows>(&reduction)) {
        std::string text = " rows" + formatInts({rows->rowCount, rows->length});
        for (const RowStep& step : rows->steps) {
            text += (&step == rows->steps.data() ? " " : "; ") + formatRowStep(step);
        }
        return text;
    }
    if (const auto* norm = std::get_if<GroupNorm>(&reduction)) {
        const Ints extents = {norm->imageCount, norm->pixelCount, norm->channelCount / norm->groupWidth,
                              norm->groupWidth};
        return " groups" + formatInts(extents) + " " + norm->normalisation.rule + "; " +
               formatExpression(norm->epilogue);
    }
    return " dense_chain";
}

}  // namespace MNN::CUDA::inline opgen
