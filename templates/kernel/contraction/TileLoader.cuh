// Global-memory addressing of a GEMM tile's input, weights and bias.
#pragma once

#include "kernel/Device.cuh"
#include "kernel/contraction/GemmParams.hpp"

namespace MNN::CUDA::inline opgen {

// A sentinel: no vector starts at this offset, although it is vector-aligned.
constexpr uint32_t kInvalidOffset = 1u << 31;

OPGEN_DEVICE uint32_t getBatchOffset(const BatchLayout& layout, uint32_t batch) {
    const uint32_t index = layout.indices != nullptr ? atMost(layout.indices[batch], layout.lastIndex) : batch;
    return layout.offset + index * layout.step;
}

// Loads the first `laneCount` lanes, and zeroes the rest.
template <int Lanes, typename T>
OPGEN_DEVICE Pack<T, Lanes> loadPartial(const T* address, uint32_t laneCount) {
    Pack<T, Lanes> pack = {};
    if (laneCount >= Lanes) {
        pack = pack.load(address);
    } else if (laneCount > 0) {
#pragma unroll
        for (uint32_t lane = 0; lane + 1 < Lanes; ++lane) {
            pack[lane] = lane < laneCount ? address[lane] : T{};
        }
    }
    return pack;
}

// The tile of this block. Consecutive blocks have the same rows, so their input loads hit the cache.
struct TileCoord {
    uint32_t row;
    uint32_t column;
    uint32_t batch;
    uint32_t gemmIndex;
    uint32_t split;

    OPGEN_DEVICE TileCoord(const GemmKernelParams& params, uint32_t tileM, uint32_t tileN) : gemmIndex(blockIdx.x) {
        column = divmod(gemmIndex, params.tilesN) * tileN;
        row = divmod(gemmIndex, params.tilesM) * tileM;
        split = divmod(gemmIndex, params.splits);
        batch = divmod(gemmIndex, params.batches);
    }
};

OPGEN_DEVICE bool isInExtent(int position, const GemmAxis& axis) {
    return static_cast<uint32_t>(position) < static_cast<uint32_t>(axis.extent);
}

// Splits an index below params.batches into the batch of the operands and the offsets of a phase.
struct BatchCoord {
    uint32_t batch;
    int originY = 0;
    int originX = 0;
    uint32_t weightOffset = 0;
    uint32_t outputOffset = 0;

    OPGEN_DEVICE BatchCoord(const GemmKernelParams& params, uint32_t index) : batch(index) {
        if (params.isOutputScattered) {
            originX = addPhase(params.x);
            originY = addPhase(params.y);
        }
    }

    OPGEN_DEVICE uint32_t getOutputOffset(const GemmKernelParams& params) const {
        return getBatchOffset(params.outputs, batch) + outputOffset;
    }

private:
    // Returns the phase's origin, relative to that of `axis`.
    OPGEN_DEVICE int addPhase(const GemmAxis& axis) {
        const auto dividePitch = [&](uint32_t pitch) {
            divmod(pitch, axis.phases);
            return pitch;
        };
        const uint32_t phase = divmod(batch, axis.phases);
        uint32_t origin = axis.firstTap + phase;
        weightOffset += divmod(origin, axis.phases) * dividePitch(axis.weightPitch);
        outputOffset += phase * dividePitch(axis.outputPitch);
        return static_cast<int>(origin);
    }
};

OPGEN_DEVICE bool isLastBatch(const GemmKernelParams& params, uint32_t index) {
    return index + params.y.phases.value * params.x.phases.value >= params.batches.value;
}

// The input position of the first tap for one GEMM row. `offset` wraps around if that is before the image.
struct WindowOrigin {
    int z;
    int y;
    int x;
    uint32_t offset;

    // `row` is clamped to m - 1.
    template <bool HasDepth>
    OPGEN_DEVICE static WindowOrigin fromRow(const GemmKernelParams& params, uint32_t row, int originY = 0,
                                             int originX = 0) {
        uint32_t image = atMost(row, params.m - 1);
        const auto splitPosition = [&](const GemmAxis& axis) {
            return axis.origin + static_cast<int>(divmod(image, axis.outputs)) * axis.stride;
        };
        const int x = originX + splitPosition(params.x);
        const int y = originY + splitPosition(params.y);
        const int z = HasDepth ? splitPosition(params.z) : 0;
        image = HasDepth ? image * params.z.extent + z : image;
        return {z, y, x, image * params.inputImage + y * params.y.inputPitch + x * params.x.inputPitch};
    }
};

// The position and offsets of a filter tap, relative to the window origin.
struct FilterTap {
    int y;
    int x;
    uint32_t inputOffset;
    uint32_t weightOffset;

    OPGEN_DEVICE FilterTap(const GemmKernelParams& params, uint32_t tapY, uint32_t tapX, uint32_t channel)
        : y(static_cast<int>(tapY) * params.y.step),
          x(static_cast<int>(tapX) * params.x.step),
          inputOffset(y * params.y.inputPitch + x * params.x.inputPitch + channel),
          weightOffset(tapY * params.y.weightPitch + tapX * params.x.weightPitch + channel) {}

    OPGEN_DEVICE bool isInBounds(const GemmKernelParams& params, const WindowOrigin& window) const {
        const bool isRowInBounds = isInExtent(window.y + y, params.y);
        return isRowInBounds & isInExtent(window.x + x, params.x);
    }
};

// Iterates over a tile's K range in steps of KVectors vectors. A thread loads one vector from every kRowsPerPass-th
// row. Offsets are computed once per tap; within a tap, only two pointers advance.
template <typename T, int TileM, int TileN, int KVectors>
class TileLoader {
public:
    static constexpr int kLanes = kVectorLanes<T>;
    static constexpr int kRowsPerPass = kBlockSize / KVectors;
    static constexpr int kInputPasses = (TileM + kRowsPerPass - 1) / kRowsPerPass;
    static constexpr int kWeightPasses = (TileN + kRowsPerPass - 1) / kRowsPerPass;

    const uint32_t vector = threadIdx.x % KVectors;
    const uint32_t row = threadIdx.x / KVectors;  // in pass 0

    OPGEN_DEVICE TileLoader(const GemmKernelParams& params, const TileCoord& tile)
        : TileLoader(params, tile, BatchCoord(params, tile.batch)) {}

    OPGEN_DEVICE uint32_t stepCount() const {
        return mStepCount;
    }

    // The number of in-bounds lanes in this step's vectors. The rest must be read as zero.
    OPGEN_DEVICE uint32_t validLanes() const {
        return clamped(mChannelsLeft, 0, kLanes);
    }

    // Calls visit(pass, address, isValid) for each of the thread's vectors in this step.
    template <typename Visit>
    OPGEN_DEVICE void forEachInput(Visit visit) const {
#pragma unroll
        for (int pass = 0; pass < kInputPasses; ++pass) {
            visit(pass, mInput + mOffsets[pass], mOffsets[pass] != kInvalidOffset);
        }
    }

    // Columns beyond n are masked, not clamped: on an H100, blocks that all read one cache line took 7 times as long.
    template <typename Visit>
    OPGEN_DEVICE void forEachWeight(Visit visit) const {
        const int columnsLeft = mChannelsLeft > 0 ? mColumnsLeft : 0;
#pragma unroll
        for (int pass = 0; pass < kWeightPasses; ++pass) {
            visit(pass, mWeights + pass * kRowsPerPass * mParams.weightRowPitch, pass * kRowsPerPass < columnsLeft);
        }
    }

    OPGEN_DEVICE void advance() {
        mVectorIndex += KVectors;
        mInput += KVectors * kLanes;
        mWeights += KVectors * kLanes;
        if ((mChannelsLeft -= KVectors * kLanes) <= 0) {
            seekTap();
        }
    }

private:
    static_assert(kInputPasses * kMaxDepthTaps <= 32);

    OPGEN_DEVICE TileLoader(const GemmKernelParams& params, const TileCoord& tile, const BatchCoord& coord)
        : mParams(params),
          mInputBase(static_cast<const T*>(params.input) + getBatchOffset(params.inputs, coord.batch)),
          mWeightBase(static_cast<const T*>(params.targets[tile.gemmIndex].weights) +
                      (getBatchOffset(params.weights, coord.batch) + coord.weightOffset +
                       (tile.column + row) * params.weightRowPitch)),
          mColumnsLeft(static_cast<int>(params.n - tile.column - row)),
          mVectorIndex(tile.split * params.vectorsPerSplit + vector),
          mStepCount((atMost(params.vectorCount - tile.split * params.vectorsPerSplit, params.vectorsPerSplit) +
                      KVectors - 1) /
                     KVectors) {
        const uint32_t firstRow = tile.row + row;
#pragma unroll
        for (int pass = 0; pass < kInputPasses; ++pass) {
            mWindows[pass] =
                WindowOrigin::fromRow<true>(params, firstRow + pass * kRowsPerPass, coord.originY, coord.originX);
        }
#pragma unroll 1
        for (int tapZ = static_cast<int>(params.z.taps.value) - 1; tapZ >= 0; --tapZ) {
            mPassMasks <<= kInputPasses;
#pragma unroll
            for (int pass = 0; pass < kInputPasses; ++pass) {
                const bool hasFrame = isInExtent(mWindows[pass].z + tapZ * params.z.step, params.z);
                mPassMasks |= hasFrame && firstRow + pass * kRowsPerPass < params.m ? 1u << pass : 0;
            }
        }
        seekTap();
    }

    OPGEN_DEVICE void seekTap() {
        uint32_t tapZ = mVectorIndex;
        const uint32_t channel = divmod(tapZ, mParams.vectorsPerTap) * kLanes;
        const uint32_t tapX = divmod(tapZ, mParams.x.taps);
        const uint32_t tapY = divmod(tapZ, mParams.y.taps);
        const FilterTap tap(mParams, tapY, tapX, channel);
        const bool isValid = mVectorIndex < mParams.vectorCount;
        mChannelsLeft = isValid ? static_cast<int>(mParams.channels - channel) : 0;
        mInput = mInputBase;
        mWeights = mWeightBase + (tap.weightOffset + tapZ * mParams.z.weightPitch);
        const uint32_t inputOffset = tap.inputOffset + tapZ * (mParams.z.step * mParams.inputImage);
        const uint32_t passMask = isValid ? mPassMasks >> tapZ * kInputPasses : 0;
#pragma unroll
        for (int pass = 0; pass < kInputPasses; ++pass) {
            const bool isLoaded = tap.isInBounds(mParams, mWindows[pass]) && (passMask & 1u << pass) != 0;
            mOffsets[pass] = isLoaded ? mWindows[pass].offset + inputOffset : kInvalidOffset;
        }
    }

    const GemmKernelParams& mParams;
    const T* const mInputBase;
    const T* const mWeightBase;
    const int mColumnsLeft;  // counted from the thread's first row
    WindowOrigin mWindows[kInputPasses];
    uint32_t mPassMasks = 0;  // for each depth tap, a bit for each pass whose row and frame exist

    uint32_t mVectorIndex;  // along K
    const uint32_t mStepCount;
    int mChannelsLeft;  // in the current tap
    const T* mInput;
    const T* mWeights;
    uint32_t mOffsets[kInputPasses];
};

// Calls visit(bias) if there is a bias and this is split 0. bias(column) loads Lanes values from that tile column.
template <typename T, int TileN, int Lanes, typename Visit>
OPGEN_DEVICE void loadBias(const GemmKernelParams& params, const TileCoord& tile, Visit visit) {
    const T* values = static_cast<const T*>(params.targets[tile.gemmIndex].bias);
    if (values == nullptr || tile.split > 0) {
        return;
    }
    const uint32_t offset = getBatchOffset(params.biases, BatchCoord(params, tile.batch).batch) + tile.column;
    const int columnsLeft = static_cast<int>(params.n - tile.column);
    values += offset;
    if (columnsLeft >= TileN && offset % Lanes == 0) {
        visit([&](int column) { return widened(Pack<T, Lanes>::load(values + column)); });
        return;
    }
    visit([&](int column) {
        Pack<float, Lanes> bias;
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
            bias[lane] = widen(column + lane < columnsLeft ? values[column + lane] : T{});
        }
        return bias;
    });
}

}  // namespace MNN::CUDA::inline opgen
