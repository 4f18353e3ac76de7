// The GEMM epilogue (activation, residual, clamp and store), and the split-K reduction.
#pragma once

#include "kernel/Pixels.cuh"
#include "kernel/contraction/TileLoader.cuh"
#include "tables/Activations.cuh"

namespace MNN::CUDA::inline opgen {

// Stands in for GemmFusion in the kernels that have no prologue and no epilogue program.
struct NoFusion {
    static constexpr bool kIsEnabled = false;
};

// Writes one batch of an output, in packs of Lanes columns.
template <typename T, int Lanes>
class OutputWriter {
public:
    OPGEN_DEVICE OutputWriter(const GemmKernelParams& params, uint32_t gemmIndex, uint32_t batch)
        : mParams(params),
          mOutput(static_cast<T*>(params.targets[gemmIndex].output)),
          mBatchOffset(BatchCoord(params, batch).getOutputOffset(params)),
          mColumnCount(params.n + (isLastBatch(params, batch) ? params.padding : 0)) {}

    OPGEN_DEVICE bool contains(uint32_t row, uint32_t column) const {
        return row < mParams.m && column < mColumnCount;
    }

    OPGEN_DEVICE uint32_t getRowOffset(uint32_t row) const {
        if (!mParams.isOutputScattered) {
            return mBatchOffset + row * mParams.x.outputPitch;
        }
        const uint32_t x = divmod(row, mParams.x.outputs);
        const uint32_t y = divmod(row, mParams.y.outputs);
        return mBatchOffset + row * mParams.outputImage + y * mParams.y.outputPitch + x * mParams.x.outputPitch;
    }

    // `offset` is that of the output.
    OPGEN_DEVICE uint32_t getResidualOffset(uint32_t row, uint32_t offset) const {
        return offset + row * mParams.epilogue.residualPitchExcess;
    }

    OPGEN_DEVICE Pack<T, Lanes> loadResidual(uint32_t row, uint32_t offset) const {
        const T* values = static_cast<const T*>(mParams.epilogue.residual);
        return values != nullptr ? Pack<T, Lanes>::load(values + getResidualOffset(row, offset)) : Pack<T, Lanes>{};
    }

    // Adds the residual, clamps and stores. The caller has applied the activation.
    OPGEN_DEVICE void store(uint32_t offset, uint32_t column, Pack<float, Lanes> accumulators,
                            const Pack<T, Lanes>& residual) const {
        const Epilogue& epilogue = mParams.epilogue;
        if (epilogue.residual != nullptr) {
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) {
                accumulators[lane] += widen(residual[lane]);
            }
        }
        if (epilogue.clamps) {
#pragma unroll
            for (float& value : accumulators.lane) {
                value = value < epilogue.low ? epilogue.low : value;
            }
            if (epilogue.high < INFINITY) {
#pragma unroll
                for (float& value : accumulators.lane) {
                    value = value > epilogue.high ? epilogue.high : value;
                }
            }
        }
        storeChannels(mOutput + offset, accumulators, column, mParams.n);
    }

    template <typename Fusion = NoFusion>
    OPGEN_DEVICE void applyEpilogue(uint32_t row, uint32_t column, Pack<float, Lanes> accumulators,
                                    const Fusion& fusion = {}) const {
        if (contains(row, column)) {
            const uint32_t offset = getRowOffset(row) + column;
            if constexpr (Fusion::kIsEnabled) {
                fusion.runEpilogue(0, row, column, accumulators);
            } else {
                activate(mParams.epilogue.activation, accumulators);
            }
            store(offset, column, accumulators, loadResidual(row, offset));
        }
    }

private:
    const GemmKernelParams& mParams;
    T* const mOutput;
    const uint32_t mBatchOffset;
    const uint32_t mColumnCount;
};

OPGEN_DEVICE float* getPartials(const GemmKernelParams& params, uint32_t gemmIndex, uint32_t batch, uint32_t split) {
    const uint32_t slice = (gemmIndex * params.batches.value + batch) * params.splits.value + split;
    return params.partials + slice * params.m * params.partialPitch;
}

// `partials` points into the results of split 0.
template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> sumPartials(const GemmKernelParams& params, const float* partials) {
    Pack<float, Lanes> accumulators = {};
#pragma unroll 8
    for (uint32_t split = 0; split < params.splits.value; ++split) {
        const auto partial = Pack<float, Lanes>::load(partials + split * params.m * params.partialPitch);
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
            accumulators[lane] += partial[lane];
        }
    }
    return accumulators;
}

// TileM x TileN accumulators in shared memory. Staging them coalesces the stores, whatever their register layout.
template <typename T, int TileM, int TileN>
class StagedAccumulators {
public:
    static constexpr int kPitch = TileN + kAccumulatorPadding;

    OPGEN_DEVICE explicit StagedAccumulators(float* memory) : mAccumulators(memory) {}

    OPGEN_DEVICE float* at(uint32_t row, uint32_t column) const {
        return mAccumulators + row * kPitch + column;
    }

    // All threads of the block must call this, after writing their accumulators.
    template <typename Fusion>
    OPGEN_DEVICE void store(const GemmKernelParams& params, const TileCoord& tile, const Fusion& fusion) const {
        __syncthreads();
        if (params.partials != nullptr) {
            float* partials = getPartials(params, tile.gemmIndex, tile.batch, tile.split);
            forEachFloat4([&](uint32_t row, uint32_t column) {
                if (tile.row + row < params.m && tile.column + column < params.partialPitch) {
                    float* target = partials + ((tile.row + row) * params.partialPitch + tile.column + column);
                    *reinterpret_cast<uint4*>(target) = *reinterpret_cast<const uint4*>(at(row, column));
                }
            });
            if (params.arrivalCounts == nullptr || !isLastToArrive(params, tile)) {
                return;
            }
            gatherPartials(params, tile);
        }
        if constexpr (Fusion::kIsEnabled) {
            runEpilogueProgram(params, tile, fusion);
        } else if (params.epilogue.activation != 0) {
            forEachFloat4([&](uint32_t row, uint32_t column) {
                Float4 accumulators = Float4::load(at(row, column));
                activate(params.epilogue.activation, accumulators);
                accumulators.store(at(row, column));
            });
            __syncthreads();
        }
        if (params.isOutputAligned) {
            storeVectors(params, tile);
        } else {
            const OutputWriter<T, 1> output(params, tile.gemmIndex, tile.batch);
#pragma unroll 1
            for (uint32_t index = threadIdx.x; index < TileM * TileN; index += kBlockSize) {
                const uint32_t column = tile.column + index % TileN;
                if (output.contains(tile.row + index / TileN, column)) {
                    const uint32_t offset = output.getRowOffset(tile.row + index / TileN) + column;
                    output.store(offset, column, {*at(index / TileN, index % TileN)},
                                 output.loadResidual(tile.row + index / TileN, offset));
                }
            }
        }
    }

private:
    using Float4 = Pack<float, 4>;

    template <typename Visit>
    OPGEN_DEVICE static void forEachFloat4(Visit visit) {
#pragma unroll 1
        for (uint32_t index = threadIdx.x; index < TileM * TileN / 4; index += kBlockSize) {
            visit(index / (TileN / 4), index % (TileN / 4) * 4);
        }
    }

    // No block waits. The fences order every block's partial results before the loads of the last one.
    OPGEN_DEVICE bool isLastToArrive(const GemmKernelParams& params, const TileCoord& tile) const {
        float* const isLast = at(0, TileN);  // in the padding
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0) {
            const uint32_t tilesM = (params.m + TileM - 1) / TileM;
            const uint32_t tileRow = (tile.gemmIndex * params.batches.value + tile.batch) * tilesM + tile.row / TileM;
            uint32_t* const count = params.arrivalCounts + (tileRow * params.tilesN.value + tile.column / TileN);
            const uint32_t lastSplit = params.splits.value - 1;
            *isLast = tile.row < params.m && atomicInc(count, lastSplit) == lastSplit;
            __threadfence();
        }
        __syncthreads();
        return *isLast != 0;
    }

    OPGEN_DEVICE void gatherPartials(const GemmKernelParams& params, const TileCoord& tile) const {
        const float* partials = getPartials(params, tile.gemmIndex, tile.batch, 0);
        forEachFloat4([&](uint32_t row, uint32_t column) {
            if (tile.row + row < params.m && tile.column + column < params.partialPitch) {
                sumPartials<4>(params, partials + ((tile.row + row) * params.partialPitch + tile.column + column))
                    .store(at(row, column));
            }
        });
        __syncthreads();
    }

    template <typename Fusion>
    OPGEN_DEVICE void runEpilogueProgram(const GemmKernelParams& params, const TileCoord& tile,
                                         const Fusion& fusion) const {
        constexpr uint32_t kLanes = Fusion::kLanes;
        if (!fusion.hasEpilogue()) {
            return;
        }
        const OutputWriter<T, 1> output(params, tile.gemmIndex, tile.batch);
#pragma unroll 1
        for (uint32_t index = threadIdx.x * kLanes; index < TileM * TileN; index += kBlockSize * kLanes) {
            const uint32_t row = index / TileN;
            const uint32_t column = index % TileN;
            if (output.contains(tile.row + row, tile.column + column)) {
                auto accumulators = Pack<float, kLanes>::load(at(row, column));
                fusion.runEpilogue(tile.batch, tile.row + row, tile.column + column, accumulators);
                accumulators.store(at(row, column));
            }
        }
        __syncthreads();
    }

    // Consecutive threads store a contiguous segment of a row. A thread issues all its residual loads first.
    OPGEN_DEVICE void storeVectors(const GemmKernelParams& params, const TileCoord& tile) const {
        constexpr int kLanes = kVectorLanes<T>;
        constexpr int kMinSegment = TileN < 8 * kLanes ? TileN : 8 * kLanes;
        constexpr int kSegment = TileM * kMinSegment < kBlockSize * kLanes ? kBlockSize * kLanes / TileM : kMinSegment;
        constexpr int kRowsPerPass = kBlockSize * kLanes / kSegment;
        static_assert(TileM % kRowsPerPass == 0 && TileN % kSegment == 0);
        const OutputWriter<T, kLanes> output(params, tile.gemmIndex, tile.batch);
        const uint32_t firstRow = threadIdx.x / (kSegment / kLanes);
        const uint32_t firstColumn = threadIdx.x % (kSegment / kLanes) * kLanes;
        const auto forEachVector = [&](auto visit) {
#pragma unroll
            for (int pass = 0; pass < TileM / kRowsPerPass; ++pass) {
                const uint32_t row = firstRow + pass * kRowsPerPass;
                const uint32_t offset = output.getRowOffset(tile.row + row) + tile.column;
#pragma unroll
                for (int segment = 0; segment < TileN / kSegment; ++segment) {
                    const uint32_t column = firstColumn + segment * kSegment;
                    if (output.contains(tile.row + row, tile.column + column)) {
                        visit(pass * (TileN / kSegment) + segment, offset + column, row, column);
                    }
                }
            }
        };
        Pack<T, kLanes> residuals[TileM * TileN / kLanes / kBlockSize] = {};
        if (params.epilogue.residual != nullptr) {
            forEachVector([&](int k, uint32_t offset, uint32_t row, uint32_t) {
                residuals[k] = output.loadResidual(tile.row + row, offset);
            });
        }
        forEachVector([&](int k, uint32_t offset, uint32_t row, uint32_t column) {
            output.store(offset, tile.column + column, Pack<float, kLanes>::load(at(row, column)), residuals[k]);
        });
    }

    float* const mAccumulators;
};

// The second launch of a split-K GEMM. Each thread sums the partial results of Lanes columns of one row.
template <typename T, int Lanes>
OPGEN_DEVICE void sumSplitKPartials(const GemmKernelParams& params) {
    uint32_t gemmIndex = blockIdx.x;
    uint32_t row = divmod(gemmIndex, params.tilesM) * kBlockSize + threadIdx.x;
    const uint32_t batch = divmod(gemmIndex, params.batches);
    const uint32_t column = divmod(row, params.tilesN) * Lanes;
    const OutputWriter<T, Lanes> output(params, gemmIndex, batch);
    const float* partials = getPartials(params, gemmIndex, batch, 0) + (row * params.partialPitch + column);
#if OPGEN_NVIDIA
    waitForGridDependency();
#endif
    if (row < params.m) {
        output.applyEpilogue(row, column, sumPartials<Lanes>(params, partials));
    }
}

template <typename T>
OPGEN_DEVICE void reduceSplitK(const GemmKernelParams& params) {
    if (params.isOutputAligned) {
        sumSplitKPartials<T, 4>(params);
    } else {
        sumSplitKPartials<T, 1>(params);
    }
}

}  // namespace MNN::CUDA::inline opgen
