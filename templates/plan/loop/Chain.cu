#include "plan/loop/Chain.hpp"

#include <algorithm>
#include <utility>

namespace MNN::CUDA::inline opgen {
namespace {

// Above this many multiply-adds, dot products take longer than a further launch of a tiled GEMM.
constexpr int64_t kMaxChainMultiplyAdds = 1 << 25;

// A block that reads up to this many weights from its L1 cache completes a step in less time than a launch takes.
constexpr int64_t kMaxResidentWeights = 1 << 14;

constexpr uint32_t kMaxLog2GroupSize = 5;  // a group reduces by shuffles

int64_t flooredMod(int64_t value, int64_t divisor) {
    return (value % divisor + divisor) % divisor;
}

OffsetRange getFirstRowRange(const LoopMatrix& matrix) {
    return matrix.sliceRows(0, 1).getRange(1);
}

// For matrices of one shape.
bool areIdentical(const LoopMatrix& a, const LoopMatrix& b) {
    return a.buffer == b.buffer && a.offset == b.offset && a.step == b.step &&
           (a.rows == 1 || a.rowStride == b.rowStride) && (a.columns == 1 || a.columnStride == b.columnStride);
}

// Whether `a` and `b` may share an element in any two of the first `iterationCount` iterations.
bool mayOverlap(const LoopMatrix& a, const LoopMatrix& b, int64_t iterationCount) {
    if (a.buffer != b.buffer || a.getRange(iterationCount).high < b.getRange(iterationCount).low ||
        b.getRange(iterationCount).high < a.getRange(iterationCount).low) {
        return false;
    }
    const int64_t pitch = a.rowStride;
    if (pitch <= 0 || b.rowStride != pitch || (iterationCount > 1 && (a.step % pitch != 0 || b.step % pitch != 0))) {
        return true;
    }
    const OffsetRange rowA = getFirstRowRange(a);
    const OffsetRange rowB = getFirstRowRange(b);
    const int64_t distance = flooredMod(rowB.low - rowA.low, pitch);
    return distance <= rowA.high - rowA.low || distance + rowB.high - rowB.low >= pitch;
}

// Whether every offset of row r, in every iteration, has (offset / pitch) % rows == r.
bool isAlignedToRows(const LoopMatrix& matrix, int64_t pitch) {
    const int64_t period = matrix.rows * pitch;
    const OffsetRange row = getFirstRowRange(matrix);
    return pitch > 0 && matrix.rowStride == pitch && matrix.step % period == 0 &&
           flooredMod(row.low, period) + row.high - row.low < pitch;
}

}  // namespace

StridedCopy mapToElements(const LoopCommand& command, const LoopView& view) {
    const auto [z, y, x] = command.size;
    StridedCopy copy = makeStridedCopy(view.buffer, {z, y, x}, Ints(view.stride, view.stride + 3), {y * x, x, 1});
    copy.sourceOffset = view.offset;
    return copy;
}

BatchedGemm transposeGemm(BatchedGemm gemm) {
    std::swap(gemm.m, gemm.n);
    std::swap(gemm.left, gemm.right);
    std::swap(gemm.output.outerStride, gemm.output.innerStride);
    return gemm;
}

Chain::Chain(const LoopCommand& command, DataType dtype, int64_t iterationCount)
    : Chain(1, countElements(command), dtype, iterationCount) {
    for (const LoopView& view : command.views) {
        if (const std::vector<StridedAxis> axes = mapToElements(command, view).axes; axes.size() == 2) {
            mRows = axes[0].size;
            mColumns = axes[1].size;
        }
    }
}

std::optional<Chain> Chain::fromGemm(BatchedGemm gemm, int64_t elementCount, const Plan& plan) {
    if (gemm.n == 1 && gemm.bias.buffer == kNoBuffer) {
        gemm = transposeGemm(gemm);
    }
    const int64_t resultCount = gemm.m * gemm.n;
    if (gemm.bias.buffer != kNoBuffer || resultCount == 0 || gemm.k == 0 ||
        gemm.k > kMaxChainMultiplyAdds / resultCount || elementCount % gemm.m != 0 || resultCount % elementCount != 0 ||
        resultCount / elementCount > kChainGates) {
        return std::nullopt;
    }
    const auto toMatrix = [](const StridedMatrix& matrix, int64_t rows, int64_t columns) {
        return LoopMatrix{matrix.buffer,      matrix.offset,     rows, columns, matrix.outerStride,
                          matrix.innerStride, matrix.batchStride};
    };
    Chain chain(gemm.m, elementCount / gemm.m, gemm.dtype, gemm.batchCount);
    chain.mGateCount = resultCount / elementCount;
    chain.mState = toMatrix(gemm.left, gemm.m, gemm.k);
    chain.mWeights = toMatrix(gemm.right, gemm.n, gemm.k);
    const LoopMatrix result = toMatrix(gemm.output, gemm.m, gemm.n);
    for (const LoopMatrix& matrix : {chain.mState, chain.mWeights, result}) {
        const OffsetRange range = matrix.getRange(gemm.batchCount);
        if (matrix.columnStride != 1 || range.low < 0 ||
            range.high >= plan.bytes(matrix.buffer) / getElementSize(gemm.dtype)) {
            return std::nullopt;
        }
    }
    for (int64_t gate = 0; gate < chain.mGateCount; ++gate) {
        chain.addWrite(result.sliceColumns(gate * chain.mColumns, chain.mColumns), static_cast<uint8_t>(gate));
    }
    return gemm.m == 1 || result.rowStride >= gemm.n ? std::optional(chain) : std::nullopt;
}

std::optional<LoopMatrix> Chain::toMatrix(const LoopCommand& command, const LoopView& view) const {
    const std::vector<StridedAxis> axes = mapToElements(command, view).axes;
    if (countElements(command) != mRows * mColumns || axes.size() > 2 || (axes.size() == 2 && axes[0].size != mRows)) {
        return std::nullopt;
    }
    const int64_t columnStride = axes.back().source;
    const int64_t rowStride = axes.size() == 2 ? axes[0].source : mColumns * columnStride;
    return LoopMatrix{view.buffer, view.offset, mRows, mColumns, rowStride, columnStride, view.step};
}

// Returns the slot that holds the current value of `matrix`.
uint8_t Chain::addRead(const LoopMatrix& matrix) {
    for (const auto* accesses : {&mStores, &mLoads}) {
        for (const Access& access : *accesses) {
            if (areIdentical(access.matrix, matrix)) {
                return access.slot;
            }
        }
    }
    mLoads.push_back({matrix, static_cast<uint8_t>(mGateCount + mLoads.size())});
    return mLoads.back().slot;
}

void Chain::addWrite(const LoopMatrix& matrix, uint8_t slot) {
    const auto isOverwritten = [&](const Access& store) { return areIdentical(store.matrix, matrix); };
    mStores.erase(std::remove_if(mStores.begin(), mStores.end(), isOverwritten), mStores.end());
    mStores.push_back({matrix, slot});
}

// Whether, within one iteration, another thread may access an element of `written`.
bool Chain::hasHazard(const LoopMatrix& written) const {
    const auto overlaps = [&](const LoopMatrix& other) {
        return mayOverlap(written, other, written.step == other.step ? 1 : mIterationCount);
    };
    const auto conflicts = [&](const Access& other) {
        return !areIdentical(written, other.matrix) && overlaps(other.matrix);
    };
    return overlaps(mState) || overlaps(mWeights) || std::any_of(mLoads.begin(), mLoads.end(), conflicts) ||
           std::any_of(mStores.begin(), mStores.end(), conflicts);
}

bool Chain::append(const LoopCommand& command, ChainOp op) {
    std::vector<LoopMatrix> matrices;
    for (const LoopView& view : command.views) {
        const std::optional<LoopMatrix> matrix = toMatrix(command, view);
        if (!matrix) {
            return false;
        }
        matrices.push_back(*matrix);
    }
    op.left = addRead(matrices[1]);
    op.right = addRead(matrices.back());
    uint8_t result = op.right;
    if (op.activation != 0 && !mOps.empty() && mOps.back().activation == 0 && mOps.back().fused == op.right) {
        mOps.back().activation = op.activation;
        result = mOps.back().activated = static_cast<uint8_t>(--mFirstOpSlot);
    } else if (op.activation != 0 || op.fuse != kOverwrite) {
        result = op.fused = op.activated = static_cast<uint8_t>(--mFirstOpSlot);
        mOps.push_back(op);
    }
    addWrite(matrices[0], result);
    return mGateCount + static_cast<int64_t>(mLoads.size()) <= mFirstOpSlot && mLoads.size() <= kChainLoads &&
           mOps.size() <= kChainOps && mStores.size() <= kChainStores &&
           std::none_of(mStores.begin(), mStores.end(), [&](const Access& store) { return hasHazard(store.matrix); });
}

bool Chain::isReadInLoop(const LoopMatrix& written) const {
    const auto overlaps = [&](const Access& load) { return mayOverlap(written, load.matrix, mIterationCount); };
    return overlaps({mState}) || overlaps({mWeights}) || std::any_of(mLoads.begin(), mLoads.end(), overlaps);
}

// Whether, over all iterations, no row accesses an element that another row writes. This excludes the weights.
bool Chain::areRowsIndependent() const {
    std::vector<Access> accesses = mLoads;
    accesses.insert(accesses.end(), mStores.begin(), mStores.end());
    accesses.push_back({mState});
    for (const Access& store : mStores) {
        const int64_t pitch = store.matrix.rowStride;
        for (const Access& other : accesses) {
            if (mRows > 1 && mayOverlap(store.matrix, other.matrix, mIterationCount) &&
                !(isAlignedToRows(store.matrix, pitch) && isAlignedToRows(other.matrix, pitch))) {
                return false;
            }
        }
    }
    return true;
}

// A launch of several iterations has one block for each row. Otherwise, consecutive elements of a GEMM differ in their
// row, so that a block reads few weights.
void Chain::addLaunch(const std::string& kernel, const LaunchOptions& options, Plan& plan) const {
    const bool hasBlockPerRow = options.iterationCount > 1;
    const bool isTransposed = mGateCount > 0 && !hasBlockPerRow;
    ChainParams params{};
    std::vector<Pointer> pointers;
    const auto setView = [&](ChainView& view, const Access& access) {
        const LoopMatrix matrix = isTransposed ? access.matrix.transpose() : access.matrix;
        view = {nullptr,
                static_cast<uint32_t>(matrix.offset + options.firstIteration * matrix.step),
                static_cast<uint32_t>(matrix.step),
                static_cast<uint32_t>(matrix.rowStride),
                static_cast<uint32_t>(matrix.columnStride),
                access.slot};
        pointers.push_back({&view.data, matrix.buffer});
    };

    ChainGemm& gemm = params.gemm;
    const int64_t k = mState.columns;
    const int64_t lanes = kVectorBytes / getElementSize(mDataType);
    const auto isAligned = [&](const LoopMatrix& matrix) {
        return (matrix.offset | matrix.step | matrix.columns | (matrix.rows > 1 ? matrix.rowStride : 0)) % lanes == 0;
    };
    gemm.gateCount = static_cast<uint32_t>(mGateCount);
    gemm.gateStride = static_cast<uint32_t>(mColumns * mWeights.rowStride);
    gemm.k = static_cast<uint32_t>(k);
    gemm.isAligned = isAligned(mState) && isAligned(mWeights);
    gemm.hasStableWeights = options.hasStableWeights;
    const int64_t chunkLength = gemm.isAligned ? lanes * kChainUnroll<kVectorBytes> : kChainUnroll<1>;
    gemm.log2GroupSize = std::min({kMaxLog2GroupSize, ceilLog2(ceilDiv(k, chunkLength)),
                                   ceilLog2(kBlockSize) - ceilLog2(hasBlockPerRow ? mColumns : 1)});
    setView(gemm.state, {{mState.buffer, mState.offset, mRows, mColumns, mState.rowStride, 0, mState.step}});
    setView(gemm.weights, {{mWeights.buffer, mWeights.offset, mRows, mColumns, 0, mWeights.rowStride, mWeights.step}});

    params.elementCount = static_cast<uint32_t>(mRows * mColumns);
    params.elementsPerBlock = static_cast<uint32_t>(hasBlockPerRow ? mColumns : kBlockSize >> gemm.log2GroupSize);
    params.width = makeFastDivmod(isTransposed ? mRows : mColumns);
    params.iterationCount = static_cast<uint32_t>(options.iterationCount);
    params.loadCount = static_cast<uint32_t>(mLoads.size());
    params.opCount = static_cast<uint32_t>(mOps.size());
    params.storeCount = static_cast<uint32_t>(options.storeCount);
    params.lastStoreCount = static_cast<uint32_t>(options.lastStoreCount);
    std::copy(mOps.begin(), mOps.end(), params.ops);
    for (size_t i = 0; i < mLoads.size(); ++i) {
        setView(params.loads[i], mLoads[i]);
    }
    for (size_t i = 0; i < options.lastStoreCount; ++i) {
        setView(params.stores[i], mStores[i]);
    }
    plan.addLaunch(kernel, ceilDiv(params.elementCount, params.elementsPerBlock), params, pointers);
}

void Chain::planIteration(const std::string& kernel, int64_t iteration, Plan& plan) const {
    addLaunch(kernel, {iteration, 1, mStores.size(), mStores.size(), false}, plan);
}

void Chain::planLoop(const std::string& kernel, Plan& plan) const {
    // Only the last iteration stores a temporary, which each iteration writes before it reads it.
    Chain sorted = *this;
    const auto isLive = [&](const Access& store) { return store.matrix.step != 0 || isReadInLoop(store.matrix); };
    const auto liveCount = static_cast<size_t>(
        std::stable_partition(sorted.mStores.begin(), sorted.mStores.end(), isLive) - sorted.mStores.begin());
    const bool hasConstantWeights = std::none_of(mStores.begin(), mStores.end(), [&](const Access& store) {
        return mayOverlap(store.matrix, mWeights, mIterationCount);
    });
    if (mGateCount > 0 && mColumns <= kBlockSize && mWeights.rows * mWeights.columns <= kMaxResidentWeights &&
        hasConstantWeights && areRowsIndependent()) {
        sorted.addLaunch(kernel, {0, mIterationCount, liveCount, mStores.size(), false}, plan);
        return;
    }
    for (int64_t iteration = 0; iteration < mIterationCount; ++iteration) {
        const size_t storeCount = iteration + 1 < mIterationCount ? liveCount : mStores.size();
        sorted.addLaunch(kernel, {iteration, 1, storeCount, storeCount, hasConstantWeights && iteration > 0}, plan);
    }
}

}  // namespace MNN::CUDA::inline opgen
