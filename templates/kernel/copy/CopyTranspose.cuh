// Transposing copies: the source and the target are contiguous along different axes.
#pragma once

#include "kernel/copy/CopyLinear.cuh"

namespace MNN::CUDA::inline opgen {

// For aligned planes: each thread loads a square with vector loads, transposes it in registers and stores vectors.
template <typename T>
OPGEN_DEVICE void copySquares(const SquareParams& params) {
    constexpr int kSide = kSquareSide<sizeof(T)>;
    uint32_t index = blockIdx.x * kBlockSize + threadIdx.x;
    if (index >= params.threadCount) {
        return;
    }
    uint32_t y = divmod(index, params.innerY);
    uint32_t x = divmod(index, params.innerX);
    y += divmod(index, params.outerY) * params.innerY.value;
    x += divmod(index, params.outerX) * params.innerX.value;
    if (x >= params.width || y >= params.height) {
        return;
    }
    const CopyOffsets origin = {params.buffers.sourceOffset + (y * params.sourcePitch + x) * kSide,
                                params.buffers.targetOffset + (x * params.targetPitch + y) * kSide};
    const CopyOffsets offsets = getCopyOffsets(origin, index, params.axes, params.rank);

    Pack<T, kSide> rows[kSide];
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
        const uint32_t offset = offsets.source + i * params.sourcePitch;
        rows[i] = Pack<T, kSide>::load(static_cast<const T*>(params.buffers.source) + offset);
    }
#pragma unroll
    for (int j = 0; j < kSide; ++j) {
        Pack<T, kSide> column;
#pragma unroll
        for (int i = 0; i < kSide; ++i) {
            column.lane[i] = rows[i].lane[j];
        }
        const uint32_t offset = offsets.target + j * params.targetPitch;
        column.store(static_cast<T*>(params.buffers.target) + offset);
    }
}

struct TileOffsets {
    uint32_t global;
    uint32_t shared;
};

OPGEN_DEVICE TileOffsets getTileOffsets(TileOffsets offsets, uint32_t index, const TileLocalAxis* axes, int rank) {
#pragma unroll 1
    for (int axis = 0; axis < rank; ++axis) {
        const uint32_t coordinate = divmod(index, axes[axis].size);
        offsets.global += coordinate * axes[axis].globalStride;
        offsets.shared += coordinate * axes[axis].sharedStride;
    }
    return offsets;
}

// Calls `visit(k)` for each step k. `stepCount` is checked every fourth step, so that four accesses are issued
// together; an excess step repeats step 0.
template <int MaxSteps, typename Visit>
OPGEN_DEVICE void forEachStep(const TileLoadPattern& pattern, Visit visit) {
#pragma unroll
    for (int k = 0; k < MaxSteps; ++k) {
        if (k % 4 == 0 && k >= pattern.stepCount) {
            break;
        }
        visit(k);
    }
}

template <typename T>
constexpr int kTileSteps = getMaxTileSteps(sizeof(T));

template <typename T>
constexpr int kTileCapacity = getTileCapacity(sizeof(T));

// Stores the full vectors, then the unaligned head and tail of each run with one word per thread. Each head or tail
// thus coalesces into one request, which matters because partial-sector writes are slow.
template <typename T>
OPGEN_DEVICE void storeTile(const TileStorePattern& pattern, TileOffsets origin, const char* tile, T* target) {
    constexpr uint32_t kLanes = kVectorLanes<T>;
    for (uint32_t item = threadIdx.x; item < pattern.runCount * pattern.vectorsPerRun.value; item += kBlockSize) {
        uint32_t index = item;
        const uint32_t vector = divmod(index, pattern.vectorsPerRun);
        const TileOffsets run = getTileOffsets(origin, index, pattern.axes, pattern.rank);
        const uint32_t word = (0 - run.global) % kLanes + vector * kLanes;
        if (word + kLanes <= pattern.runLength) {
            *reinterpret_cast<uint4*>(target + (run.global + word)) =
                *reinterpret_cast<const uint4*>(tile + run.shared + word * sizeof(T));
        }
    }
    if (!pattern.isUnaligned) {
        return;
    }
    for (uint32_t item = threadIdx.x; item < pattern.runCount * kLanes; item += kBlockSize) {
        const TileOffsets run = getTileOffsets(origin, item / kLanes, pattern.axes, pattern.rank);
        const uint32_t headLength = atMost((0 - run.global) % kLanes, pattern.runLength);
        const uint32_t lane = item % kLanes;
        const uint32_t tailIndex = pattern.runLength - (pattern.runLength - headLength) % kLanes + lane;
        const T* words = reinterpret_cast<const T*>(tile + run.shared);
        if (lane < headLength) {
            target[run.global + lane] = words[lane];
        }
        if (tailIndex < pattern.runLength) {
            target[run.global + tailIndex] = words[tailIndex];
        }
    }
}

// For any shape and alignment: a block loads a tile with scalar loads in source order, stages it in shared memory in
// target order, and stores it as vectors. CopyTiling.cu selects the tile shape.
template <typename T>
OPGEN_DEVICE void copyTiles(const TileParams& params) {
    constexpr int kSteps = kTileSteps<T>;
    constexpr int kVectors = kTileCapacity<T> * sizeof(T) / kVectorBytes;
    __shared__ uint4 vectors[kVectors];
    char* tile = reinterpret_cast<char*>(vectors);

    CopyOffsets origin = {params.buffers.sourceOffset, params.buffers.targetOffset};
    uint32_t block = blockIdx.x;
#pragma unroll 1
    for (int i = 0; i < params.rank; ++i) {
        const TileGridAxis& axis = params.axes[i];
        const uint32_t start = atMost(divmod(block, axis.tiles.size) * axis.extent, axis.lastStart);
        origin.source += start * axis.tiles.sourceStride;
        origin.target += start * axis.tiles.targetStride;
    }
    const uint32_t misalignment = origin.target * sizeof(T) % kVectorBytes;
    if (params.needsZeroFill) {
        for (int i = threadIdx.x; i < kVectors; i += kBlockSize) {
            vectors[i] = uint4{0, 0, 0, 0};
        }
        __syncthreads();
    }

    const TileLoadPattern& pattern = params.load;
    if (threadIdx.x < pattern.activeThreads) {
        const TileOffsets base = getTileOffsets({origin.source, misalignment}, threadIdx.x, pattern.axes, pattern.rank);
        const T* source = static_cast<const T*>(params.buffers.source);
        T words[kSteps];
        forEachStep<kSteps>(pattern, [&](int k) { words[k] = source[base.global + pattern.globalOffsets[k]]; });
        forEachStep<kSteps>(
            pattern, [&](int k) { *reinterpret_cast<T*>(tile + (base.shared + pattern.sharedOffsets[k])) = words[k]; });
    }
    __syncthreads();
    storeTile(params.store, {origin.target, misalignment}, tile, static_cast<T*>(params.buffers.target));
}

}  // namespace MNN::CUDA::inline opgen
