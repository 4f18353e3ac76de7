#include "plan/contraction/GemmPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

struct Tile {
    KernelVariant variant;
    int64_t m;
    int64_t n;
    int64_t stages;  // of the pipeline in dynamic shared memory; 0 for the SIMT kernel
    int64_t stageBytes;
    int64_t minBlocksPerSm;
    bool hasFusedKernel;
};

constexpr Tile kTiles[] = {
#include "tables/GemmTiles.inc"
};

// A depthwise thread computes several pixels if that leaves this many threads for each multiprocessor.
constexpr int64_t kBandThreads = 512;

// A depthwise filter with this many taps along an axis reuses its inputs along that axis.
constexpr uint32_t kMinRowTaps = 5;

// Split-K costs a pass over the partial results. A step is one K tile.
struct SplitKPolicy {
    int64_t minSteps;
    int64_t minStepsPerSplit;
    int64_t blocksPerSm;  // the target, in tiles of 64 x 64
    int64_t maxSplits;
};

// On an H100 in fp16, split-K gained nothing at 12 steps and 15% at 16. M = 49 with 72 steps took 16 us unsplit, 5.3 in
// 8 splits and 6.8 in 16. The SIMT kernel took 212 us unsplit, and 22 in 16 splits.
constexpr SplitKPolicy kTensorCoreSplitK = {15, 3, 1, 8};
constexpr SplitKPolicy kSimtSplitK = {4, 2, 3, 32};

// TF32 drops 13 bits of each operand, so a GEMM stays in fp32 where tensor cores gain little. On an H100:
constexpr int64_t kMaxFp32K = 8;                    // up to this K, storing the output takes all the time
constexpr int64_t kMaxFp32Work = int64_t{1} << 17;  // up to this many multiply-adds, they gain under 1 us

int64_t countTaps(const GemmKernelParams& params) {
    return int64_t{params.z.taps.value} * params.y.taps.value * params.x.taps.value;
}

// Depends on the shape alone, so neither autotuning nor horizontal fusion changes the rounding.
bool gainsFromTf32(const GemmKernelParams& params) {
    const int64_t k = params.channels * countTaps(params);
    const int64_t outputCount = int64_t{params.m} * params.n * params.batches.value;
    return k > kMaxFp32K && outputCount > kMaxFp32Work / k;
}

// The epilogue stages the accumulators in the pipeline's memory.
int64_t getSharedBytes(const Tile& tile, int64_t steps) {
    const int64_t epilogueBytes = tile.m * (tile.n + kAccumulatorPadding) * sizeof(float);
    return tile.stages == 0 ? 0 : std::max(std::min(tile.stages, steps) * tile.stageBytes, epilogueBytes);
}

int64_t getCoefficientBytes(const Gemm& gemm, const Tile& tile) {
    const int64_t channels = gemm.params.vectorsPerSplit * kVectorBytes / getElementSize(gemm.dtype);
    return tile.stages > 0 && gemm.fusion && gemm.fusion->params.prologue.isEnabled ? 2 * channels * sizeof(float) : 0;
}

int64_t countTiles(const Gemm& gemm, int64_t tileM, int64_t tileN) {
    const GemmKernelParams& params = gemm.params;
    return ceilDiv(params.m, tileM) * ceilDiv(params.n + params.padding, tileN) * params.batches.value *
           static_cast<int64_t>(gemm.targets.size());
}

int64_t countBlocks(const Gemm& gemm, const Tile& tile) {
    return countTiles(gemm, tile.m, tile.n) * gemm.params.splits.value;
}

int64_t chooseSplitCount(const Gemm& gemm, const DeviceLimits& device) {
    const bool onTensorCores = usesTensorCores(gemm, device);
    const SplitKPolicy& policy = onTensorCores ? kTensorCoreSplitK : kSimtSplitK;
    const int64_t steps = ceilDiv(gemm.params.vectorCount, kTileKVectors);
    const auto countSplits = [&](int64_t scale) {
        return std::min(policy.blocksPerSm * device.multiprocessorCount / countTiles(gemm, 64 * scale, 64 * scale),
                        steps / (policy.minStepsPerSplit * scale));
    };
    // Tiles of 128 x 128 load less in total, which pays if each split still has enough steps.
    const int64_t splits = std::max(countSplits(1), steps >= 2 * policy.minSteps && onTensorCores ? countSplits(2) : 1);
    return gemm.isDepthwise || steps < policy.minSteps ? 1 : std::clamp<int64_t>(splits, 1, policy.maxSplits);
}

// Of the busiest multiprocessor.
int64_t estimateCycles(const Gemm& gemm, const Tile& tile, const DeviceLimits& device) {
    const int64_t blocks = ceilDiv(countBlocks(gemm, tile), device.multiprocessorCount);
    const int64_t area = tile.m * tile.n;
    const int64_t edge = tile.m + tile.n;
    const int64_t tileK = kTileKVectors * kVectorBytes / getElementSize(gemm.dtype);
    const int64_t stepCycles = tile.stages > 0 ? std::max(area / 32, 3 * edge) + 50 : tileK * (area / 128 + edge / 4);
    // A prologue takes about six instructions for each element.
    const int64_t prologueCycles = gemm.fusion && gemm.fusion->params.prologue.isEnabled ? tile.m * tileK * 6 / 128 : 0;
    return blocks * (gemm.params.vectorsPerSplit / kTileKVectors * (stepCycles + prologueCycles) + area / 8) +
           ceilDiv(blocks, tile.minBlocksPerSm) * 2000;
}

void addLaunch(Plan& plan, const Gemm& gemm, KernelVariant variant, int64_t blocks, int64_t sharedBytes = 0,
               int64_t coefficientBytes = 0) {
    FusedGemmKernelParams fused = {gemm.params, gemm.fusion ? gemm.fusion->params : GemmFusionParams{}};
    const GemmKernelParams& params = fused.gemm;
    std::vector<Pointer> pointers = {
        Pointer{&params.input, gemm.input},
        Pointer{&params.epilogue.residual, gemm.residual},
        Pointer{&params.inputs.indices, gemm.inputIndices},
        Pointer{&params.weights.indices, gemm.weightIndices},
        Pointer{&params.partials, gemm.partials},
        Pointer{&params.arrivalCounts, gemm.arrivalCounts},
    };
    for (size_t i = 0; i < gemm.targets.size(); ++i) {
        pointers.push_back({&params.targets[i].weights, gemm.targets[i].weights});
        pointers.push_back({&params.targets[i].bias, gemm.targets[i].bias});
        pointers.push_back({&params.targets[i].output, gemm.targets[i].output});
    }
    const char* const suffix = getDataTypeSuffix(gemm.dtype);
    if (gemm.fusion == nullptr) {
        plan.addLaunch(formatKernelName("gemm", variant, suffix), blocks, params, pointers, sharedBytes);
        return;
    }
    GemmPrologue& prologue = fused.fusion.prologue;
    prologue.sharedOffset = static_cast<uint32_t>(sharedBytes);
    pointers.insert(pointers.end(),
                    {{&prologue.scale.data, gemm.fusion->scale}, {&prologue.bias.data, gemm.fusion->bias}});
    for (size_t index = 0; index < gemm.fusion->epilogueInputs.size(); ++index) {
        pointers.push_back({&fused.fusion.epilogue.inputs[index].data, gemm.fusion->epilogueInputs[index]});
    }
    plan.addLaunch(formatKernelName("gemm_fused", variant, suffix), blocks, fused, pointers,
                   sharedBytes + coefficientBytes);
}

uint32_t countRowTaps(const GemmAxis& axis) {
    return supportsDepthwiseRows(axis) ? axis.taps.value : 0;
}

// A scattered output is addressed through the axes, which therefore cannot be swapped.
uint32_t countColumnTaps(const GemmKernelParams& params) {
    return params.isOutputScattered ? 0 : countRowTaps(params.y);
}

// The kernel reuses inputs along x, in ascending order. tilesN must be set.
void addDepthwiseRowLaunch(Gemm& gemm, bool isVertical, Plan& plan) {
    GemmKernelParams& params = gemm.params;
    GemmAxis& x = params.x;
    if (isVertical) {
        params.swapsAxes = 1;
        std::swap(params.y, x);
        std::swap(params.y.outputPitch, x.outputPitch);
    }
    if (x.step < 0) {
        x.origin += static_cast<int>(x.taps.value - 1) * x.step;
        x.step = -x.step;
        params.weights.offset += (x.taps.value - 1) * x.weightPitch;
        x.weightPitch = -x.weightPitch;
    }
    params.tilesM = makeFastDivmod(ceilDiv(x.outputs.value, int64_t{kBandPixels} * x.step) * x.step);
    const int64_t threads = int64_t{params.m / x.outputs.value} * params.tilesM.value * params.tilesN.value;
    addLaunch(plan, gemm, KernelVariant::DepthwiseRow, ceilDiv(threads, kBlockSize));
}

void addDepthwiseLaunch(Gemm& gemm, Plan& plan) {
    GemmKernelParams& params = gemm.params;
    const int64_t packs = (params.n + params.padding) / kDepthwiseLanes;
    params.tilesN = makeFastDivmod(packs);
    if (usesDepthwiseRows(params)) {
        addDepthwiseRowLaunch(gemm, countColumnTaps(params) > countRowTaps(params.x), plan);
        return;
    }
    const bool usesBands =
        !gemm.fusion && params.m / kBandPixels * packs >= kBandThreads * plan.device().multiprocessorCount;
    const int64_t threads = ceilDiv(params.m, usesBands ? kBandPixels : 1) * packs;
    addLaunch(plan, gemm, usesBands ? KernelVariant::DepthwiseBand : KernelVariant::Depthwise,
              ceilDiv(threads, kBlockSize));
}

void addSplitKReduction(Gemm& gemm, Plan& plan) {
    GemmKernelParams& params = gemm.params;
    params.tilesN = makeFastDivmod((params.n + params.padding) / (params.isOutputAligned ? 4 : 1));
    params.tilesM = makeFastDivmod(ceilDiv(int64_t{params.m} * params.tilesN.value, kBlockSize));
    addLaunch(plan, gemm, KernelVariant::SplitKReduce,
              params.tilesM.value * params.batches.value * gemm.targets.size());
}

}  // namespace

bool isPointwise(const GemmAxis& axis) {
    return axis.taps.value == 1 && axis.origin == 0 && axis.stride == 1 &&
           axis.extent == static_cast<int>(axis.outputs.value);
}

bool supportsDepthwiseRows(const GemmAxis& axis) {
    return axis.stride <= 2 && std::abs(axis.step) <= static_cast<int>(axis.outputs.value);
}

bool usesDepthwiseRows(const GemmKernelParams& params) {
    return !isPointwise(params.z) ||
           (std::max(countColumnTaps(params), countRowTaps(params.x)) >= kMinRowTaps && params.channels > 0);
}

bool usesTensorCores(const Gemm& gemm, const DeviceLimits& device) {
    return device.tensorCoreSharedBytes > 0 &&
           (gemm.dtype != DataType::Float32 || (device.allowTf32 && gainsFromTf32(gemm.params)));
}

void prepareGemm(Gemm& gemm, Plan& plan) {
    GemmKernelParams& params = gemm.params;
    const uint32_t lanes = kVectorBytes / getElementSize(gemm.dtype);
    const int64_t vectorsPerTap = ceilDiv(params.channels, lanes);
    params.vectorsPerTap = makeFastDivmod(std::max<int64_t>(vectorsPerTap, 1));
    params.vectorCount = static_cast<uint32_t>(vectorsPerTap * countTaps(params));

    const uint32_t phaseCount = params.y.phases.value * params.x.phases.value;
    const uint32_t batchStrides = params.batches.value > phaseCount ? params.outputs.step | params.n : 0;
    const uint32_t pitches =
        params.epilogue.residualPitchExcess | params.x.outputPitch | params.y.outputPitch | params.outputImage;
    params.isOutputAligned =
        (params.outputs.offset | pitches | batchStrides | (params.n + params.padding)) % lanes == 0;

    const int64_t steps = std::max<int64_t>(ceilDiv(params.vectorCount, kTileKVectors), 1);
    const int64_t stepsPerSplit = ceilDiv(steps, chooseSplitCount(gemm, plan.device()));
    params.splits = makeFastDivmod(ceilDiv(steps, stepsPerSplit));
    params.vectorsPerSplit = static_cast<uint32_t>(stepsPerSplit * kTileKVectors);
    params.partialPitch = static_cast<uint32_t>(roundUp(params.n + params.padding, 4));
    if (params.splits.value > 1) {
        const int64_t slices = params.splits.value * params.batches.value * gemm.targets.size();
        gemm.partials = plan.addScratch(slices * params.m * params.partialPitch * sizeof(float));
    }
}

std::vector<int> rankTiles(const Gemm& gemm, const DeviceLimits& device) {
    if (gemm.isDepthwise || (device.forcedTile >= 0 && (kTiles[device.forcedTile].hasFusedKernel || !gemm.fusion))) {
        return {std::max(device.forcedTile, 0)};
    }
    std::vector<int> tiles;
    for (const Tile& tile : kTiles) {
        if ((tile.stages > 0) == usesTensorCores(gemm, device) && (tile.hasFusedKernel || !gemm.fusion) &&
            getSharedBytes(tile, tile.stages) + getCoefficientBytes(gemm, tile) <= device.tensorCoreSharedBytes) {
            tiles.push_back(static_cast<int>(&tile - kTiles));
        }
    }
    std::stable_sort(tiles.begin(), tiles.end(), [&](int a, int b) {
        return estimateCycles(gemm, kTiles[a], device) < estimateCycles(gemm, kTiles[b], device);
    });
    // If every tile exceeds the grid limit, the first is kept, and checkGridSizes reports its launch.
    const auto exceedsGrid = [&](int index) { return countBlocks(gemm, kTiles[index]) > kMaxBlocks; };
    const bool anyFits = !std::all_of(tiles.begin(), tiles.end(), exceedsGrid);
    tiles.erase(std::remove_if(tiles.begin() + !anyFits, tiles.end(), exceedsGrid), tiles.end());
    return tiles;
}

int64_t getArrivalCountBytes(const Gemm& gemm) {
    return countTiles(gemm, 16, 32) * sizeof(uint32_t);  // no tile is smaller along either axis
}

int64_t estimateCycles(const Gemm& gemm, const DeviceLimits& device) {
    return gemm.isDepthwise ? 0 : estimateCycles(gemm, kTiles[rankTiles(gemm, device).front()], device);
}

void addGemmLaunches(Gemm gemm, int tileIndex, Plan& plan) {
    if (gemm.isDepthwise) {
        addDepthwiseLaunch(gemm, plan);
        return;
    }
    const Tile& tile = kTiles[tileIndex];
    GemmKernelParams& params = gemm.params;
    params.tilesM = makeFastDivmod(ceilDiv(params.m, tile.m));
    params.tilesN = makeFastDivmod(ceilDiv(params.n + params.padding, tile.n));
    addLaunch(plan, gemm, tile.variant, countBlocks(gemm, tile),
              getSharedBytes(tile, params.vectorsPerSplit / kTileKVectors), getCoefficientBytes(gemm, tile));
    if (gemm.partials != kNoBuffer && gemm.arrivalCounts == kNoBuffer) {
        addSplitKReduction(gemm, plan);
    }
}

void planGemm(Gemm gemm, Plan& plan) {
    prepareGemm(gemm, plan);
    addGemmLaunches(gemm, rankTiles(gemm, plan.device()).front(), plan);
}

}  // namespace MNN::CUDA::inline opgen
