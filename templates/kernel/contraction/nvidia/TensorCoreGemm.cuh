// The tensor-core GEMM, with a multistage cp.async pipeline in shared memory. A stage holds one K step: TileM input
// rows and then TileN weight rows, of 128 bytes each.
#pragma once

#include "kernel/contraction/Epilogue.cuh"
#include "kernel/contraction/nvidia/Ptx.cuh"

namespace MNN::CUDA::inline opgen {

constexpr int kRowBytes = kTileKVectors * kVectorBytes;

// The XOR swizzle spreads the same vector of eight consecutive rows over all banks.
OPGEN_DEVICE uint32_t getSwizzledOffset(uint32_t row, uint32_t vector) {
    return row * kRowBytes + (vector ^ row % 8) * kVectorBytes;
}

// A warp's accumulators, as 16 x 8 fragments. Up to PendingMmas K steps may still be in flight after endStep.
template <typename T, int TileM, int TileN, int PendingMmas>
class WarpMma {
public:
    // Calls visit(first, second, row, column) for each pair of accumulators in adjacent columns.
    template <typename Visit>
    OPGEN_DEVICE void forEachPair(Visit visit) {
#pragma unroll
        for (int m = 0; m < kFragmentsM; ++m) {
#pragma unroll
            for (int pair = 0; pair < kWarpN / 4; ++pair) {
                visit(mAccumulators[m][2 * pair], mAccumulators[m][2 * pair + 1],
                      mRow + m * 16 + pair % 2 * 8 + mLane / 4, mColumn + pair / 2 * 8 + mLane % 4 * 2);
            }
        }
    }

#ifdef OPGEN_HAS_WGMMA
    OPGEN_DEVICE void beginStep(const char* stage) {
        const uint32_t inputs = getSharedAddress(stage) + mWarp % kWarpsM / 4 * 64 * kRowBytes;
        const uint32_t weights = getSharedAddress(stage) + (TileM + mColumn) * kRowBytes;
        wgmmaFence();
#pragma unroll
        for (int vector = 0; vector < kTileKVectors; vector += 2) {
            wgmma<T>(mAccumulators[0], makeSmemDescriptor(inputs) + vector, makeSmemDescriptor(weights) + vector);
        }
        wgmmaCommit();
    }

    OPGEN_DEVICE void endStep(const char*) {
        wgmmaWait<PendingMmas>();
    }

    OPGEN_DEVICE void waitAll() {
        wgmmaWait<0>();
#pragma unroll
        for (int k = 0; k < kWarpN / 2; ++k) {
            fenceOperand(mAccumulators[0][k]);
        }
    }

private:
    static constexpr int kFragmentsM = 1;

    // The shuffle tells the compiler that the value is warp-uniform.
    const uint32_t mWarp = __shfl_sync(0xffffffffu, threadIdx.x / kSubgroupSize, 0);
#else
    OPGEN_DEVICE void beginStep(const char*) {}

    OPGEN_DEVICE void endStep(const char* stage) {
#pragma unroll
        for (int vector = 0; vector < kTileKVectors; vector += 4) {
            uint32_t inputs[kFragmentsM][2][4];
#pragma unroll
            for (int k = 0; k < 2 * kFragmentsM; ++k) {
                ldmatrix(inputs[k / 2][k % 2],
                         stage + getSwizzledOffset(mRow + k / 2 * 16 + mLane % 16, vector + k % 2 * 2 + mLane / 16));
            }
#pragma unroll
            for (int n = 0; n < kWarpN / 8; ++n) {
                uint32_t weights[4];
                ldmatrix(weights, stage + getSwizzledOffset(TileM + mColumn + n * 8 + mLane % 8, vector + mLane / 8));
#pragma unroll
                for (int k = 0; k < 2 * kFragmentsM; ++k) {
                    mmaSync<T>(mAccumulators[k % kFragmentsM] + 4 * n, inputs[k % kFragmentsM][k / kFragmentsM],
                               weights[k / kFragmentsM * 2], weights[k / kFragmentsM * 2 + 1]);
                }
            }
        }
    }

    OPGEN_DEVICE void waitAll() {}

private:
    static constexpr int kFragmentsM = 2;
    const uint32_t mWarp = threadIdx.x / kSubgroupSize;
#endif
    static constexpr int kWarpsM = TileM / 16 / kFragmentsM;
    static constexpr int kWarpN = TileN * kWarpsM / (kBlockSize / kSubgroupSize);

    const uint32_t mLane = threadIdx.x % kSubgroupSize;
    const uint32_t mRow = mWarp % kWarpsM * 16 * kFragmentsM;
    const uint32_t mColumn = mWarp / kWarpsM * kWarpN;
    float mAccumulators[kFragmentsM][kWarpN / 2] = {};
};

// Tensor cores truncate the low 13 bits of an fp32 operand. Without rounding, each layer's output shrinks by 0.07%.
OPGEN_DEVICE void roundToTf32(char* vector) {
    auto words = Pack<uint32_t, 4>::load(reinterpret_cast<uint32_t*>(vector));
#pragma unroll
    for (uint32_t& word : words.lane) {
        word = (word & 0x7f800000u) != 0x7f800000u ? word + 0x1000u : word;
    }
    words.store(reinterpret_cast<uint32_t*>(vector));
}

// Applies the prologue to the input vectors that this thread has copied, the first of which is at `vectors`.
template <typename T, int TileM, typename Fusion, typename Coefficients>
OPGEN_DEVICE void transformInputs(char* vectors, const Fusion& fusion, const Coefficients& coefficients) {
#pragma unroll
    for (uint32_t offset = 0; offset < TileM * kRowBytes; offset += kBlockSize * kVectorBytes) {
        T* const address = reinterpret_cast<T*>(vectors + offset);
        fusion.applyPrologue(Pack<T, kVectorLanes<T>>::load(address), coefficients).store(address);
    }
}

// Issues the asynchronous copies of one K step, and advances `loader`.
template <bool LoadInputs, bool LoadWeights, typename T, int TileM, int TileN>
OPGEN_DEVICE void loadStage(char* stage, TileLoader<T, TileM, TileN, kTileKVectors>& loader, bool hasFullVectors) {
    constexpr int kPassBytes = kBlockSize * kVectorBytes;
    char* const base = stage + getSwizzledOffset(loader.row, loader.vector);
    const auto issueCopies = [&](auto copy) {
        if constexpr (LoadInputs) {
            loader.forEachInput(
                [&](int pass, const T* address, bool isValid) { copy(base + pass * kPassBytes, address, isValid); });
        }
        if constexpr (LoadWeights) {
            loader.forEachWeight([&](int pass, const T* address, bool isValid) {
                copy(base + TileM * kRowBytes + pass * kPassBytes, address, isValid);
            });
        }
    };
    if (hasFullVectors) {
        issueCopies([](char* target, const T* address, bool isValid) { cpAsyncVector(target, address, isValid); });
    } else {
        issueCopies([&](char* target, const T* address, bool isValid) {
            cpAsync(target, address, isValid ? loader.validLanes() * sizeof(T) : 0);
        });
    }
    loader.advance();
}

// Prefetches the tile's residual into L2 during the main loop.
template <typename T, int TileM, int TileN>
OPGEN_DEVICE void prefetchResidual(const GemmKernelParams& params, const TileCoord& tile) {
    constexpr uint32_t kLineElements = 128 / sizeof(T);
    constexpr uint32_t kLinesPerRow = (TileN + kLineElements - 1) / kLineElements;
    if (params.epilogue.residual != nullptr && params.partials == nullptr) {
        const OutputWriter<T, 1> output(params, tile.gemmIndex, tile.batch);
#pragma unroll 1
        for (uint32_t line = threadIdx.x; line < TileM * kLinesPerRow; line += kBlockSize) {
            const uint32_t row = tile.row + line / kLinesPerRow;
            const uint32_t column = tile.column + line % kLinesPerRow * kLineElements;
            if (output.contains(row, column)) {
                prefetchL2(static_cast<const T*>(params.epilogue.residual) +
                           output.getResidualOffset(row, output.getRowOffset(row) + column));
            }
        }
    }
}

template <typename T, int TileM, int TileN, int Stages, int PendingMmas, typename Fusion = NoFusion>
OPGEN_DEVICE void tensorCoreGemm(const GemmKernelParams& params, const Fusion& fusion = {}) {
    if constexpr (kHasTensorCores) {
        constexpr int kPrefetchSteps = Stages - 1 - PendingMmas;
        constexpr uint32_t kStageBytes = (TileM + TileN) * kRowBytes;
        const auto advance = [](uint32_t stage) {
            return stage + kStageBytes < Stages * kStageBytes ? stage + kStageBytes : 0;
        };
        const bool hasFullVectors = params.channels % kVectorLanes<T> == 0;
        char* const memory = getDynamicSharedMemory();

        // The first loads of constant weights overlap with the preceding kernel.
        if (!params.hasConstantWeights) {
            waitForGridDependency();
        }
        const TileCoord tile(params, TileM, TileN);
        TileLoader<T, TileM, TileN, kTileKVectors> loader(params, tile);
        auto weightLoader = loader;
        const uint32_t stepCount = loader.stepCount();
#pragma unroll 1
        for (uint32_t step = 0; step < atMost(stepCount, kPrefetchSteps); ++step) {
            loadStage<false, true>(memory + step * kStageBytes, weightLoader, hasFullVectors);
        }
        waitForGridDependency();
#pragma unroll 1
        for (uint32_t step = 0; step < kPrefetchSteps; ++step) {
            if (step < stepCount) {
                loadStage<true, false>(memory + step * kStageBytes, loader, hasFullVectors);
            }
            cpAsyncCommit();
        }
        prefetchResidual<T, TileM, TileN>(params, tile);
        if constexpr (Fusion::kIsEnabled) {
            if (fusion.hasPrologue()) {
                fusion.template stageCoefficients<kVectorLanes<T>>(params, tile.split, memory);
            }
        }

        WarpMma<T, TileM, TileN, PendingMmas> mma;
        loadBias<T, TileN, 2>(params, tile, [&](auto bias) {
            mma.forEachPair([&](float& first, float& second, uint32_t, uint32_t column) {
                const Pack<float, 2> pair = bias(column);
                first = pair[0];
                second = pair[1];
            });
        });
        mma.waitAll();
        if (stepCount > 0) {  // without this branch, ptxas serialises the wgmma instructions
            uint32_t readStage = 0;
            uint32_t writeStage = kPrefetchSteps * kStageBytes;
#pragma unroll 1
            for (uint32_t step = 0; step < stepCount;
                 ++step, readStage = advance(readStage), writeStage = advance(writeStage)) {
                cpAsyncWait<kPrefetchSteps - 1>();
                if constexpr (Fusion::kIsEnabled) {
                    if (fusion.hasPrologue()) {
                        const uint32_t vector = step * kTileKVectors + loader.vector;
                        transformInputs<T, TileM>(
                            memory + readStage + getSwizzledOffset(loader.row, loader.vector), fusion,
                            fusion.template loadStagedCoefficients<kVectorLanes<T>>(params, memory, vector));
                    }
                }
                if constexpr (std::is_same_v<T, float>) {
#pragma unroll 4
                    for (uint32_t offset = 0; offset < kStageBytes; offset += kBlockSize * kVectorBytes) {
                        roundToTf32(memory + readStage + offset + getSwizzledOffset(loader.row, loader.vector));
                    }
                }
#ifdef OPGEN_HAS_WGMMA
                fenceProxyAsync();
#endif
                __syncthreads();
                mma.beginStep(memory + readStage);
                if (step + kPrefetchSteps < stepCount) {
                    loadStage<true, true>(memory + writeStage, loader, hasFullVectors);
                }
                cpAsyncCommit();
                mma.endStep(memory + readStage);
            }
            mma.waitAll();
        }
        __syncthreads();

        const StagedAccumulators<T, TileM, TileN> staged(reinterpret_cast<float*>(memory));
        mma.forEachPair([&](float first, float second, uint32_t row, uint32_t column) {
            Pack<float, 2>{{first, second}}.store(staged.at(row, column));
        });
        staged.store(params, tile, fusion);
    }
}

}  // namespace MNN::CUDA::inline opgen
