#include "plan/normalise/NormalisePlan.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "plan/NodeKind.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Thread groups grow until a multiprocessor has this many threads. On an H100, 128 and 2048 were within 0.1 us on small
// tensors, and no different on large ones.
constexpr int64_t kTargetThreadsPerSm = 512;

// Contiguous bytes that adjacent threads read when rows are interleaved. On an H100, 128 was no faster.
constexpr int64_t kSectorBytes = 32;

// Tiles per block on a long row, if enough blocks remain. On an H100, 4 was 2% slower and 8 was 5%. Alternating
// the two passes over cache-sized segments was 8% to 25% slower.
constexpr int64_t kTargetChunkTiles = 2;

// Every block of a row reads the statistics of all its chunks.
constexpr int64_t kMaxChunks = 1024;

// Shorter unaligned rows use scalar accesses, since their heads and tails would be much of the work.
constexpr int64_t kMinPeeledLength = 65;

// Views the stored tensor as [outerSize, length, innerSize]. Padding counts in `innerSize`, but not in `length`.
Status getRowExtents(const TensorType& input, const NormaliseRequest& request, Extents& rows, int64_t& storedLength) {
    Ints shape = input.shape;
    int64_t axis = 1;
    if (request.axis) {
        axis = *request.axis;
        OPGEN_TRY(resolveAxis(input.rank(), axis));
    } else if (input.isPacked()) {
        const bool isSupported = request.groups <= 1 && input.count() == shape[0] * shape[1];
        OPGEN_TRY(require(isSupported, "NC4HW4 is supported only with an area of 1 and no groups"));
    } else {
        const int64_t leading = request.groups > 1 ? 1 : input.rank() - static_cast<int64_t>(request.trailing.size());
        OPGEN_TRY(require(leading >= 0 && leading <= input.rank(), "the input has too few axes"));
        const int64_t groups = std::max<int64_t>(request.groups, 1);
        const int64_t itemSize = std::accumulate(shape.begin() + leading, shape.end(), int64_t{1}, std::multiplies());
        OPGEN_TRY(require(itemSize % groups == 0, "the groups do not divide the size of a batch item"));
        shape = {input.count() / itemSize * groups, itemSize / groups};
    }
    if (input.isPacked()) {
        shape[1] += input.padding();
        std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
        axis = axis == 1 ? input.rank() - 1 : std::max<int64_t>(axis - 1, 0);
    }
    rows = getExtentsAround(shape, axis);
    storedLength = rows.length;
    rows.length -= rows.innerSize == 1 ? input.padding() : 0;
    return {};
}

// How a thread group covers a row.
struct RowMapping {
    KernelVariant variant;
    uint32_t groupBits;
    int64_t tiles = 1;  // fragments per thread
};

RowMapping mapInterleavedRows(int64_t length, int64_t elementSize) {
    const uint32_t groupBits =
        ceilLog2(std::min(ceilDiv(length, kLargeFragmentSize), kBlockSize * elementSize / kSectorBytes));
    const int64_t fragmentSize = ceilDiv(length, int64_t{1} << groupBits);
    if (fragmentSize > kLargeFragmentSize) {
        return {KernelVariant::ScalarChunks, groupBits, ceilDiv(fragmentSize, kSmallFragmentSize)};
    }
    return {fragmentSize > kSmallFragmentSize ? KernelVariant::ScalarWide : KernelVariant::Scalar, groupBits};
}

// `threadsByDevice` threads per row would fill the device.
RowMapping mapContiguousRows(int64_t length, int64_t elementSize, int64_t threadsByDevice) {
    const auto getGroupBits = [&](int64_t threadsByLength, int64_t packs) {
        return ceilLog2(std::min<int64_t>(std::max(threadsByLength, std::min(packs, threadsByDevice)), kBlockSize));
    };
    const int64_t lanes = kVectorBytes / elementSize;
    const int64_t vectors = length / lanes;
    const int64_t peeledThreads = std::max(ceilDiv(vectors, kPeeledFragmentVectors), lanes);
    if (length > kLargeFragmentSize * kBlockSize) {
        return {KernelVariant::VectorChunks, kBlockBits, ceilDiv(peeledThreads, kBlockSize)};
    }
    const int64_t threads = ceilDiv(length, kSmallFragmentSize);
    if (length % lanes == 0) {
        return {threads > kBlockSize ? KernelVariant::VectorWide : KernelVariant::Vector,
                getGroupBits(threads, vectors)};
    }
    if (length >= kMinPeeledLength && peeledThreads <= kBlockSize) {
        return {KernelVariant::Unaligned, getGroupBits(peeledThreads, vectors)};
    }
    return {threads > kBlockSize ? KernelVariant::ScalarWide : KernelVariant::Scalar, getGroupBits(threads, length)};
}

// Returns `shiftCount` rows of `pitch` elements. Row s starts with values[s], and ends with zeros.
std::vector<float> makeShiftedRows(const std::vector<float>& values, int shiftCount, int64_t pitch) {
    std::vector<float> rows(shiftCount * pitch);
    for (int shift = 0; shift < shiftCount; ++shift) {
        std::copy(values.begin() + shift, values.end(), rows.begin() + shift * pitch);
    }
    return rows;
}

}  // namespace

Status getNormaliseShape(const Problem& problem, const NormaliseRequest& request, Ints& shape) {
    shape = problem.inputs[0].shape;
    if (request.trailing.empty() || request.groups > 1) {
        return {};
    }
    // planNormalise uses only the list's length, since MNN's lowering moves the axes without updating the list.
    Ints axes = request.trailing;
    OPGEN_TRY(resolveAxes("the list of axes", 0, problem.inputs[0].rank(), axes));
    return require(*std::min_element(axes.begin(), axes.end()) + axes.size() == shape.size(),
                   "the axes must be the last ones");
}

Status planNormalise(const Problem& problem, const NormaliseRequest& request, Plan& plan) {
    const TensorType& input = problem.inputs[0];
    const bool hasResidual = problem.inputs.size() > 1;
    OPGEN_TRY(require(problem.outputs.size() == problem.inputs.size(), "there must be as many outputs as inputs"));
    OPGEN_TRY(requireOutputs(problem, input.shape, input.isPacked()));
    const TensorType& last = problem.inputs.back();
    OPGEN_TRY(require(last.shape == input.shape && last.isPacked() == input.isPacked(),
                      "the inputs must have the same shape and layout"));
    if (input.count() == 0) {
        return {};
    }
    Extents rows;
    int64_t storedLength = 0;
    OPGEN_TRY(getRowExtents(input, request, rows, storedLength));

    const bool isAffine = !request.gain.empty() || !request.bias.empty();
    if (isAffine && (request.gain.size() != request.bias.size() || request.gain.size() != size_t(rows.length))) {
        return {"the gain and the bias must each have " + std::to_string(rows.length) + " values"};
    }

    const int64_t elementSize = getElementSize(input.dtype);
    const int64_t targetThreads = kTargetThreadsPerSm * plan.device().multiprocessorCount;
    const auto [variant, groupBits, tiles] =
        rows.innerSize > 1 ? mapInterleavedRows(storedLength, elementSize)
                           : mapContiguousRows(storedLength, elementSize, targetThreads / rows.outerSize);
    const bool isPeeled = variant == KernelVariant::Unaligned || variant == KernelVariant::VectorChunks;
    const int shiftCount = isPeeled && storedLength % kAffineShifts != 0 ? kAffineShifts : 1;
    const bool hasPaddingRows = rows.innerSize > 1 && input.isPacked();

    NormaliseParams params{};
    params.epsilon = request.epsilon;
    params.isCentred = !request.uncentred;
    params.rowCount = static_cast<uint32_t>(rows.outerSize * rows.innerSize);
    params.length = static_cast<uint32_t>(rows.length);
    params.storedLength = static_cast<uint32_t>(storedLength);
    params.innerSize = makeFastDivmod(rows.innerSize);
    params.channelPitch = makeFastDivmod(hasPaddingRows ? input.shape[1] + input.padding() : 1);
    params.channels = static_cast<uint32_t>(hasPaddingRows ? input.shape[1] : 1);
    params.isPadded = input.padding() > 0;
    params.groupBits = groupBits;
    params.strideBits = rows.innerSize > 1 ? kBlockBits - groupBits : 0;
    params.affinePitch = static_cast<uint32_t>(roundUp(storedLength, shiftCount));
    const auto addAffineConstant = [&](const std::vector<float>& values) {
        return isAffine ? plan.addConstant(makeShiftedRows(values, shiftCount, params.affinePitch)) : kNoBuffer;
    };
    const BufferId gain = addAffineConstant(request.gain);
    const BufferId bias = addAffineConstant(request.bias);
    const auto describeNode = [&] {
        if (input.padding() == 0 && !hasResidual) {
            setNodeKind(plan,
                        NormaliseNode{request, rows, request.softmax, !request.uncentred, request.epsilon, gain, bias});
        }
    };
    std::vector<Pointer> pointers = {
        Pointer{&params.input, 0},
        Pointer{&params.residual, hasResidual ? 1 : kNoBuffer},
        Pointer{&params.sum, hasResidual ? plan.output(0) : kNoBuffer},
        Pointer{&params.output, plan.output(hasResidual ? 1 : 0)},
        Pointer{&params.gain, gain},
        Pointer{&params.bias, bias},
    };
    const int64_t blocks = ceilDiv(params.rowCount, kBlockSize >> groupBits);
    const std::string kernel = request.getKernelName(variant);
    if (variant != KernelVariant::VectorChunks && variant != KernelVariant::ScalarChunks) {
        plan.addLaunch(kernel, blocks, params, pointers);
        describeNode();
        return {};
    }

    const int64_t tilesByDevice = blocks * tiles * kBlockSize / targetThreads;
    params.chunkTiles =
        static_cast<uint32_t>(std::max(ceilDiv(tiles, kMaxChunks), std::min(tilesByDevice, kTargetChunkTiles)));
    const int64_t chunks = ceilDiv(tiles, params.chunkTiles);
    params.chunks = makeFastDivmod(chunks);
    params.mergeBits = std::min(ceilLog2(chunks), groupBits);
    pointers.push_back({&params.chunkStatistics, plan.addScratch(params.rowCount * chunks * sizeof(RowStatistics))});
    for (const bool isOutputPass : {false, true}) {
        params.isOutputPass = isOutputPass;
        plan.addLaunch(kernel, blocks * chunks, params, pointers);
    }
    describeNode();
    return {};
}

}  // namespace MNN::CUDA::inline opgen
