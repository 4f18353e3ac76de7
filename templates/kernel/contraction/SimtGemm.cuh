// The GEMM for every target: fp32 FMAs on tiles in static shared memory.
#pragma once

#include "kernel/contraction/Epilogue.cuh"

namespace MNN::CUDA::inline opgen {

// One operand's tile in shared memory, as fp32 [TileK, Extent].
template <typename T, int Extent, int TileK, int PerThread>
struct SharedTile {
    static constexpr int kPitch = Extent + 4;
    static constexpr int kFloats = TileK * kPitch;

    // A thread's PerThread values are interleaved in chunks, so that consecutive threads read consecutive banks.
    static constexpr int kChunk = PerThread < 4 ? PerThread : 4;

    float* values;
    uint32_t threadIndex;  // along Extent

    OPGEN_DEVICE uint32_t getPosition(int index) const {
        return index / kChunk * (Extent / PerThread * kChunk) + threadIndex * kChunk + index % kChunk;
    }

    OPGEN_DEVICE void store(uint32_t position, uint32_t vector, const Pack<T, kVectorLanes<T>>& pack) const {
        if (position < Extent) {
#pragma unroll
            for (int lane = 0; lane < kVectorLanes<T>; ++lane) {
                values[(vector * kVectorLanes<T> + lane) * kPitch + position] = widen(pack[lane]);
            }
        }
    }

    OPGEN_DEVICE Pack<float, PerThread> loadFragment(int k) const {
        Pack<float, kChunk> chunks[PerThread / kChunk];
#pragma unroll
        for (int chunk = 0; chunk < PerThread / kChunk; ++chunk) {
            chunks[chunk] = Pack<float, kChunk>::load(values + k * kPitch + getPosition(chunk * kChunk));
        }
        return bitCast<Pack<float, PerThread>>(chunks);
    }
};

// A thread computes ThreadM x kThreadN accumulators, while the next K step's vectors are prefetched into registers.
template <typename T, int TileM, int TileN, int TileK, int ThreadM, typename Fusion = NoFusion>
OPGEN_DEVICE void simtGemm(const GemmKernelParams& params, const Fusion& fusion = {}) {
    constexpr int kThreadN = TileM * TileN / kBlockSize / ThreadM;
    constexpr int kStagedRows = TileM * TileN > 4096 ? 4096 / TileN : TileM;
    using Loader = TileLoader<T, TileM, TileN, TileK / kVectorLanes<T>>;
    using InputTile = SharedTile<T, TileM, TileK, ThreadM>;
    using WeightTile = SharedTile<T, TileN, TileK, kThreadN>;
    using Staged = StagedAccumulators<T, kStagedRows, TileN>;
    constexpr int kOperandFloats = InputTile::kFloats + WeightTile::kFloats;
    constexpr int kStagedFloats = kStagedRows * Staged::kPitch;
    __shared__ uint4 memory[(kOperandFloats > kStagedFloats ? kOperandFloats : kStagedFloats) / 4];

    float* const shared = reinterpret_cast<float*>(memory);
    const InputTile inputs = {shared, threadIdx.x / (TileN / kThreadN)};
    const WeightTile weights = {shared + InputTile::kFloats, threadIdx.x % (TileN / kThreadN)};
    TileCoord tile(params, TileM, TileN);
    Loader loader(params, tile);

    Pack<T, kVectorLanes<T>> nextInputs[Loader::kInputPasses];
    Pack<T, kVectorLanes<T>> nextWeights[Loader::kWeightPasses];
    const auto prefetchStep = [&] {
        loader.forEachInput([&](int pass, const T* address, bool isValid) {
            nextInputs[pass] = loadPartial<Loader::kLanes>(address, isValid ? loader.validLanes() : 0);
        });
        loader.forEachWeight([&](int pass, const T* address, bool isValid) {
            nextWeights[pass] = loadPartial<Loader::kLanes>(address, isValid ? loader.validLanes() : 0);
        });
    };
    prefetchStep();

    float accumulators[ThreadM][kThreadN] = {};
    const auto forEachAccumulator = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < ThreadM; ++i) {
#pragma unroll
            for (int j = 0; j < kThreadN; ++j) {
                visit(accumulators[i][j], i, j);
            }
        }
    };
    loadBias<T, TileN, 1>(params, tile, [&](auto bias) {
        forEachAccumulator([&](float& value, int, int j) { value = bias(weights.getPosition(j))[0]; });
    });

    for (uint32_t step = 0; step < loader.stepCount(); ++step) {
        if constexpr (Fusion::kIsEnabled) {
            if (fusion.hasPrologue()) {
                const uint32_t channel =
                    (tile.split * params.vectorsPerSplit + loader.vector) * Loader::kLanes + step * TileK;
                const auto coefficients = fusion.template loadCoefficients<Loader::kLanes>(channel, params.channels);
#pragma unroll
                for (auto& vector : nextInputs) {
                    vector = fusion.applyPrologue(vector, coefficients);
                }
            }
        }
#pragma unroll
        for (int pass = 0; pass < Loader::kInputPasses; ++pass) {
            inputs.store(loader.row + pass * Loader::kRowsPerPass, loader.vector, nextInputs[pass]);
        }
#pragma unroll
        for (int pass = 0; pass < Loader::kWeightPasses; ++pass) {
            weights.store(loader.row + pass * Loader::kRowsPerPass, loader.vector, nextWeights[pass]);
        }
        __syncthreads();
        loader.advance();
        prefetchStep();
#pragma unroll 8
        for (int k = 0; k < TileK; ++k) {
            const auto a = inputs.loadFragment(k);
            const auto b = weights.loadFragment(k);
            forEachAccumulator([&](float& value, int i, int j) { value = fmaf(a[i], b[j], value); });
        }
        __syncthreads();
    }

    const Staged staged(shared);
#pragma unroll 1
    for (uint32_t firstRow = 0; firstRow < TileM; firstRow += kStagedRows, tile.row += kStagedRows) {
        forEachAccumulator([&](float& value, int i, int j) {
            if (inputs.getPosition(i) - firstRow < kStagedRows) {
                *staged.at(inputs.getPosition(i) - firstRow, weights.getPosition(j)) = value;
            }
        });
        staged.store(params, tile, fusion);
        __syncthreads();
    }
}

}  // namespace MNN::CUDA::inline opgen
