#include "plan/reduce/ReducePlan.hpp"

#include <algorithm>
#include <numeric>

#include "plan/NodeKind.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Thread groups grow until a launch has this many blocks per multiprocessor. On an H100 in fp32, 2 was up to 27% slower
// and 32 up to 6%.
constexpr int64_t kTargetBlocksPerSm = 8;

// Loop iterations per thread that amortise the cross-thread reduction. On an H100, 4 for rows was up to 56% slower; 1
// for columns was up to 5% slower, and 16 made no difference.
constexpr int64_t kMinRowIterations = 1;
constexpr int64_t kMinColumnIterations = 4;

// Up to this many iterations in one block are faster than a second launch. On an H100, 1 and 16 timed the same.
constexpr int64_t kMaxUnsplitIterations = 4;

// Contiguous bytes that adjacent threads read in a strided reduction. On an H100, 32 was up to 32% slower and 512 up to
// 4%.
constexpr int64_t kMinCoalescedBytes = 128;

// Larger groups of a row are rounded down to a power of two, since each thread pays for a reduction across the block.
constexpr int64_t kMaxRoundedUpGroupSize = 64;

// Folding costs a launch, and a partial result for each element of a super-row. It needs this many input bytes per
// multiprocessor, and this many super-rows to align them to a vector, or to kMinCoalescedBytes.
constexpr int64_t kMinFoldedBytesPerSm = 32 << 10;
constexpr int64_t kMinVectorSuperRows = 64;
constexpr int64_t kMinCoalescedSuperRows = 512;

// Returns log2 of the rows per super-row: see ReduceParams::foldBits.
uint32_t getFoldBits(const Extents& extents, int64_t elementSize, int64_t smCount) {
    const int64_t rowBytes = extents.innerSize * elementSize;
    if (extents.innerSize == 1 || extents.outerSize * extents.length * rowBytes < kMinFoldedBytesPerSm * smCount) {
        return 0;
    }
    const auto getAligningBits = [&](int64_t bytes) { return ceilLog2(bytes / std::gcd(rowBytes, bytes)); };
    uint32_t foldBits = getAligningBits(kVectorBytes);
    // Rows that divide kMinCoalescedBytes are read contiguously in any case.
    while (kMinCoalescedBytes % rowBytes != 0 && foldBits < getAligningBits(kMinCoalescedBytes) &&
           extents.length >> (foldBits + 1) >= kMinCoalescedSuperRows) {
        ++foldBits;
    }
    return extents.length >> foldBits >= kMinVectorSuperRows ? foldBits : 0;
}

uint32_t getGroupBits(int64_t threads) {
    return ceilLog2(std::min<int64_t>(threads, kBlockSize));
}

// Collapses `input` to `request.extents`. Non-adjacent reduced axes are first transposed to the end.
Status collapseAxes(const TensorType& input, Ints axes, Plan& plan, ReduceRequest& request) {
    OPGEN_TRY(resolveAxes("the list of axes", input.shape.size(), input.rank(), axes));
    const auto isReduced = [&](int axis) { return std::count(axes.begin(), axes.end(), axis) > 0; };
    Extents& extents = request.extents;
    bool needsTranspose = false;
    for (int axis = 0; axis < input.rank(); ++axis) {
        needsTranspose = needsTranspose || (isReduced(axis) && input.shape[axis] != 1 && extents.innerSize != 1);
        int64_t& keptSize = extents.length == 1 ? extents.outerSize : extents.innerSize;
        (isReduced(axis) ? extents.length : keptSize) *= input.shape[axis];
    }
    if (needsTranspose && input.count() > 0) {
        Ints strides(input.rank());
        int64_t nextStride[2] = {extents.length, 1};
        for (int axis = input.rank() - 1; axis >= 0; --axis) {
            strides[axis] = nextStride[isReduced(axis)];
            nextStride[isReduced(axis)] *= input.shape[axis];
        }
        request.input = plan.addScratch(input.storedBytes());
        planCopies(plan, {makeStridedCopy(0, input.shape, input.strides(), strides)}, request.input, input.dtype);
        extents = {extents.outerSize * extents.innerSize, extents.length, 1};
    }
    request.validColumns = extents.innerSize;
    return {};
}

}  // namespace

Status getReducedShape(const TensorType& input, Ints axes, bool keepDims, Ints& shape) {
    OPGEN_TRY(resolveAxes("the list of axes", input.shape.size(), input.rank(), axes));
    shape.clear();
    for (int axis = 0; axis < input.rank(); ++axis) {
        const bool isReduced = std::count(axes.begin(), axes.end(), axis) > 0;
        if (!isReduced || keepDims) {
            shape.push_back(isReduced ? 1 : input.shape[axis]);
        }
    }
    return {};
}

Status planReduce(const Problem& problem, Ints axes, bool rejectsEmptyAxis, const std::string& op,
                  const std::string& types, Plan& plan) {
    OPGEN_TRY(requireIndexable(problem));
    const TensorType& input = problem.inputs[0];
    OPGEN_TRY(require(input.layout == Layout::Dense && !problem.outputs[0].isPacked(), "NC4HW4 is not supported"));
    ReduceRequest request = {{op, types}, 0, input.dtype, {}, 0};
    OPGEN_TRY(collapseAxes(input, std::move(axes), plan, request));
    const int64_t outputCount = request.extents.outerSize * request.extents.innerSize;
    OPGEN_TRY(require(outputCount == problem.outputs[0].count(), "the output's size does not match the reduced axes"));
    if (outputCount > 0) {
        OPGEN_TRY(require(request.extents.length > 0 || !rejectsEmptyAxis, "the reduced axis is empty"));
        addReduceLaunches(request, plan);
    }
    return {};
}

void addReduceLaunches(const ReduceRequest& request, Plan& plan) {
    const Extents& extents = request.extents;
    const int64_t elementSize = getElementSize(request.dtype);
    const uint32_t foldBits = getFoldBits(extents, elementSize, plan.device().multiprocessorCount);
    const int64_t length = extents.length >> foldBits;
    const int64_t innerSize = extents.innerSize << foldBits;
    const int64_t outputCount = extents.outerSize * innerSize;
    const int64_t vectorLanes = kVectorBytes / elementSize;
    const bool isRowwise = innerSize == 1;
    const int64_t lanes = !isRowwise && innerSize % vectorLanes == 0 ? vectorLanes : 1;
    const int64_t itemCount = outputCount / lanes;
    const int64_t loadLength = isRowwise ? vectorLanes : 1;
    const int64_t threadStep = loadLength * (isRowwise || lanes > 1 ? kReduceVectors : kReduceScalars);
    const int64_t targetBlocks = kTargetBlocksPerSm * plan.device().multiprocessorCount;

    // The group size grows with `length`, and further while there are too few threads to fill the device.
    int64_t threadsByLength = length / (threadStep * (isRowwise ? kMinRowIterations : kMinColumnIterations));
    if (isRowwise && threadsByLength > kMaxRoundedUpGroupSize) {
        threadsByLength = threadsByLength / 2 + 1;  // getGroupBits then rounds down
    }
    const int64_t threadsByDevice =
        std::min(targetBlocks * kBlockSize / itemCount, length / (isRowwise ? loadLength : threadStep));
    const int64_t minGroups = isRowwise ? 1 : std::min(innerSize / lanes, kMinCoalescedBytes / (lanes * elementSize));
    const uint32_t groupBits = std::min(getGroupBits(std::max(threadsByLength, threadsByDevice)),
                                        getGroupBits(kBlockSize) - getGroupBits(minGroups));
    const int64_t blocks = ceilDiv(itemCount, kBlockSize >> groupBits);

    // The axis is split between blocks in chunks of whole iterations.
    const int64_t groupStep = threadStep << groupBits;
    const int64_t iterations = std::max<int64_t>(ceilDiv(length, groupStep), 1);
    const int64_t maxChunks = iterations > kMaxUnsplitIterations ? std::max<int64_t>(targetBlocks / blocks, 1) : 1;
    const int64_t chunkIterations = ceilDiv(iterations, maxChunks);
    const int64_t chunks = ceilDiv(iterations, chunkIterations);

    ReduceParams params{};
    params.itemCount = static_cast<uint32_t>(itemCount);
    params.length = static_cast<uint32_t>(extents.length);
    params.innerSize = static_cast<uint32_t>(innerSize);
    params.validColumns = static_cast<uint32_t>(request.validColumns);
    params.innerItems = makeFastDivmod(innerSize / lanes);
    params.chunks = makeFastDivmod(chunks);
    params.chunkLength = static_cast<uint32_t>(chunkIterations * groupStep);
    params.groupBits = groupBits;
    params.foldBits = foldBits;
    const int64_t partialsPerOutput = chunks << foldBits;
    const BufferId partials =
        partialsPerOutput > 1 ? plan.addScratch(outputCount * chunks * kReduceStateBytes) : kNoBuffer;
    const std::vector<Pointer> pointers = {Pointer{&params.input, length > 0 ? request.input : kNoBuffer},
                                           Pointer{&params.output, plan.output()}, Pointer{&params.partials, partials}};
    const auto addLaunch = [&](KernelVariant variant, int64_t blockCount) {
        plan.addLaunch(request.getKernelName(variant), blockCount, params, pointers);
    };
    addLaunch(isRowwise   ? KernelVariant::Rows
              : lanes > 1 ? KernelVariant::Packs
                          : KernelVariant::Columns,
              blocks * chunks);
    if (partialsPerOutput > 1) {
        params.itemCount = static_cast<uint32_t>(extents.outerSize * extents.innerSize);
        params.innerSize = static_cast<uint32_t>(extents.innerSize);
        params.innerItems = makeFastDivmod(extents.innerSize);
        params.groupBits = getGroupBits(partialsPerOutput / 2);
        addLaunch(KernelVariant::Merge, ceilDiv(params.itemCount, kBlockSize >> params.groupBits));
    }
    if (request.input == 0 && length > 0 && plan.firstScratch() == 2) {
        setNodeKind(plan, ReduceNode{request, request.extents, request.validColumns});
    }
}

}  // namespace MNN::CUDA::inline opgen
