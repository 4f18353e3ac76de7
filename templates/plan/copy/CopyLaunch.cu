// Selects word sizes, and fills in the parameters of the squares and sums kernels.
#include "plan/copy/CopyLaunch.hpp"

#include <algorithm>
#include <numeric>

namespace MNN::CUDA::inline opgen {
namespace {

// Consecutive threads cover kInnerY squares along the target's contiguous axis, then kInnerX along the source's. On an
// H100, 4 by 64 was 2 to 6% faster than 8 by 16, and 8 by 4 up to 11% slower.
constexpr int64_t kInnerY = 4;
constexpr int64_t kInnerX = 64;

int getSquareSide(int wordBytes) {
    return wordBytes == 4 ? kSquareSide<4> : kSquareSide<2>;
}

std::vector<StridedAxis>::const_iterator findUnitSourceStride(const std::vector<StridedAxis>& axes) {
    return std::find_if(axes.begin(), axes.end(), [](const StridedAxis& axis) { return axis.source == 1; });
}

}  // namespace

int getMaxWordBytes(const StridedCopy& copy, int elementBytes) {
    const StridedAxis& row = copy.axes.back();
    if (row.source != 1 || row.target != 1) {
        return elementBytes;
    }
    int64_t alignment = std::gcd(std::gcd(copy.sourceOffset, copy.targetOffset), row.size);
    for (size_t axis = 0; axis + 1 < copy.axes.size(); ++axis) {
        alignment = std::gcd(alignment, std::gcd(copy.axes[axis].source, copy.axes[axis].target));
    }
    return static_cast<int>(std::gcd(alignment * elementBytes, int64_t{kVectorBytes}));
}

StridedCopy vectorizeCopy(StridedCopy copy, int lanes) {
    copy.sourceOffset /= lanes;
    copy.targetOffset /= lanes;
    copy.axes.back().size /= lanes;
    for (size_t axis = 0; axis + 1 < copy.axes.size(); ++axis) {
        copy.axes[axis].source /= lanes;
        copy.axes[axis].target /= lanes;
    }
    return simplifyCopy(std::move(copy));
}

bool canUseSquares(const StridedCopy& copy, int wordBytes) {
    const auto x = findUnitSourceStride(copy.axes);
    const auto y = copy.axes.end() - 1;
    if (wordBytes > 4 || x >= y || y->target != 1) {
        return false;
    }
    // With fewer than four squares per side, a warp's accesses do not fill whole sectors.
    const int side = getSquareSide(wordBytes);
    int64_t alignment = std::gcd(std::gcd(copy.sourceOffset, copy.targetOffset), std::gcd(x->size, y->size));
    for (auto axis = copy.axes.begin(); axis != copy.axes.end(); ++axis) {
        alignment = std::gcd(alignment, std::gcd(axis == x ? 0 : axis->source, axis == y ? 0 : axis->target));
    }
    return alignment % side == 0 && std::min(x->size, y->size) >= 4 * side;
}

void launchSquares(Plan& plan, const StridedCopy& copy, BufferId target, int wordBytes) {
    const StridedAxis y = copy.axes.back();
    std::vector<StridedAxis> batchAxes(copy.axes.begin(), copy.axes.end() - 1);
    const StridedAxis x = *findUnitSourceStride(batchAxes);
    batchAxes.erase(findUnitSourceStride(batchAxes));

    const int64_t width = x.size / getSquareSide(wordBytes);
    const int64_t height = y.size / getSquareSide(wordBytes);
    const int64_t innerY = std::min(height, kInnerY);
    const int64_t innerX = roundUp(ceilDiv(width, ceilDiv(width, kInnerX)), 2);
    const int64_t threadCount = copy.reads() / (x.size * y.size) * roundUp(width, innerX) * roundUp(height, innerY);

    SquareParams params{};
    params.buffers = makeCopyBuffers(copy);
    params.threadCount = static_cast<uint32_t>(threadCount);
    params.width = static_cast<uint32_t>(width);
    params.height = static_cast<uint32_t>(height);
    params.sourcePitch = static_cast<uint32_t>(y.source);
    params.targetPitch = static_cast<uint32_t>(x.target);
    params.innerY = makeFastDivmod(innerY);
    params.innerX = makeFastDivmod(innerX);
    params.outerY = makeFastDivmod(ceilDiv(height, innerY));
    params.outerX = makeFastDivmod(ceilDiv(width, innerX));
    params.rank = fillCopyAxes(batchAxes, params.axes);
    plan.addLaunch(getCopyKernelName(KernelVariant::Squares, wordBytes), ceilDiv(threadCount, kBlockSize), params,
                   getCopyPointers(params.buffers, copy.source, target));
}

void launchSums(Plan& plan, const StridedCopy& copy, BufferId target, DataType dtype) {
    std::vector<StridedAxis> keptAxes;
    std::vector<StridedAxis> reducedAxes;
    for (const StridedAxis& axis : copy.axes) {
        (axis.target == 0 ? reducedAxes : keptAxes).push_back(axis);
    }
    const int64_t outputCount = copy.writes();
    const int64_t reductionSize = copy.reads() / outputCount;

    // Threads cooperate on an output if its inputs are contiguous, or if there are too few outputs to fill the GPU.
    const int64_t residentThreads = int64_t{4} * plan.device().multiprocessorCount * kBlockSize;
    int64_t threadsPerOutput = 1;
    if (reductionSize >= 4 * kBlockSize && outputCount * 32 < residentThreads) {
        threadsPerOutput = kBlockSize;
    } else if (reductionSize >= 32 && (reducedAxes.back().source == 1 || outputCount * 8 < residentThreads)) {
        threadsPerOutput = 32;
    }

    SumParams params{};
    params.buffers = makeCopyBuffers(copy);
    params.outputCount = static_cast<uint32_t>(outputCount);
    params.reductionSize = static_cast<uint32_t>(reductionSize);
    params.threadsPerOutput = static_cast<uint32_t>(threadsPerOutput);
    params.keptRank = fillCopyAxes(keptAxes, params.keptAxes);
    params.reducedRank = fillCopyAxes(reducedAxes, params.reducedAxes);

    // Integer addition wraps, so signed and unsigned types share a kernel.
    const std::string types = isFloat(dtype) ? getDataTypeSuffix(dtype) : getWidthSuffix(getElementSize(dtype));
    plan.addLaunch(formatKernelName("copy", KernelVariant::Sums, types),
                   ceilDiv(outputCount * threadsPerOutput, kBlockSize), params,
                   getCopyPointers(params.buffers, copy.source, target));
}

}  // namespace MNN::CUDA::inline opgen
