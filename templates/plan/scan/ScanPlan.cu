#include "plan/scan/ScanPlan.hpp"

#include <algorithm>

namespace MNN::CUDA::inline opgen {
namespace {

// On an H100 in fp32, groups of 16 were 7% to 12% slower on large row scans, and 45% on a small one.
constexpr int64_t kMaxGroupSize = 32;

// Splitting reads the input twice, so rows are split only below kMinThreadsPerSm, and then aim at kTargetThreadsPerSm.
// On an H100, a minimum of 48 made no difference and 768 was 20% slower on a middle axis; a target of 1024 was 7%
// slower on one long row.
constexpr int64_t kMinThreadsPerSm = 192;
constexpr int64_t kTargetThreadsPerSm = 4096;

// Up to this many iterations in one launch are faster than three launches. On an H100, 2 made no difference, and 32 was
// 21% slower on one long row.
constexpr int64_t kMaxUnsplitIterations = 8;

void addScanLaunches(const Extents& extents, DataType dtype, const ScanRequest& request, BufferId input,
                     BufferId output, Plan& plan) {
    const int64_t lanes = extents.innerSize == 1 ? kVectorBytes / getElementSize(dtype) : 1;
    const int64_t alignedLength = extents.length + (extents.length % lanes != 0 ? lanes - 1 : 0);
    const int64_t loads = lanes > 1 ? kScanVectors : kScanScalars;
    const uint32_t groupBits =
        extents.innerSize > 1 ? 0 : ceilLog2(std::min(ceilDiv(alignedLength, lanes * loads), kMaxGroupSize));
    const int64_t groupStep = lanes * loads << groupBits;
    const int64_t iterations = ceilDiv(alignedLength, groupStep);
    const int64_t threads = extents.outerSize * extents.innerSize << groupBits;
    const int64_t smCount = plan.device().multiprocessorCount;
    const bool isSplit = iterations > kMaxUnsplitIterations && threads < kMinThreadsPerSm * smCount;
    const int64_t chunkIterations = isSplit ? ceilDiv(iterations, kTargetThreadsPerSm * smCount / threads) : iterations;
    const int64_t chunks = ceilDiv(iterations, chunkIterations);

    ScanParams params{};
    params.itemCount = static_cast<uint32_t>(extents.outerSize * chunks * extents.innerSize);
    params.elementCount = static_cast<uint32_t>(extents.outerSize * extents.length * extents.innerSize);
    params.length = static_cast<uint32_t>(extents.length);
    params.innerSize = makeFastDivmod(extents.innerSize);
    params.chunks = makeFastDivmod(chunks);
    params.chunkLength = static_cast<uint32_t>(std::min(chunkIterations * groupStep, alignedLength));
    params.groupBits = groupBits;
    params.exclusive = request.exclusive;
    params.reverse = request.reverse;
    const auto addLaunch = [&](BufferId carries, BufferId totals) {
        plan.addLaunch(
            request.getKernelName(lanes > 1 ? KernelVariant::Rows : KernelVariant::Columns),
            ceilDiv(params.itemCount, kBlockSize >> groupBits), params,
            {Pointer{&params.input, input}, Pointer{&params.seeds, request.seeded ? output : kNoBuffer},
             Pointer{&params.carries, carries}, Pointer{&params.totals, totals}, Pointer{&params.output, output}});
    };
    if (chunks == 1) {
        addLaunch(kNoBuffer, kNoBuffer);
        return;
    }
    const DataType computeType = isFloat(dtype) ? DataType::Float32 : DataType::Int32;
    const BufferId totals = plan.addScratch(int64_t{params.itemCount} * getElementSize(computeType));
    const BufferId carries = plan.addScratch(plan.bytes(totals));
    ScanRequest totalsRequest = {{request.op, getDataTypeSuffix(computeType)}};
    totalsRequest.exclusive = true;
    addLaunch(kNoBuffer, totals);
    addScanLaunches({extents.outerSize, chunks, extents.innerSize}, computeType, totalsRequest, totals, carries, plan);
    addLaunch(carries, kNoBuffer);
}

}  // namespace

Status getScanShape(const Problem& problem, const ScanRequest&, Ints& shape) {
    shape = problem.inputs[0].shape;
    return {};
}

Status planScan(const Problem& problem, const ScanRequest& request, Plan& plan) {
    const TensorType& input = problem.inputs[0];
    int64_t axis = request.axis;
    OPGEN_TRY(resolveAxis(input.rank(), axis));
    OPGEN_TRY(require(!input.isPacked(), "NC4HW4 is not supported"));
    OPGEN_TRY(requireOutputs(problem, input.shape, false));
    if (input.count() > 0) {
        addScanLaunches(getExtentsAround(input.shape, axis), input.dtype, request, 0, plan.output(), plan);
    }
    return {};
}

void unbindSeeds(std::vector<Launch>& launches) {
    const auto isSeeds = [](const Launch::Binding& binding) { return binding.offset == offsetof(ScanParams, seeds); };
    for (Launch& launch : launches) {
        launch.bindings.erase(std::remove_if(launch.bindings.begin(), launch.bindings.end(), isSeeds),
                              launch.bindings.end());
    }
}

}  // namespace MNN::CUDA::inline opgen
