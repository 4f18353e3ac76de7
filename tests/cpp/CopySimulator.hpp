// Executes copy launches on the host as kernel/copy/CopyParams.hpp specifies them, with one hash value per element.
#pragma once

#include <random>

#include "TestSupport.hpp"
#include "plan/copy/CopyPlan.hpp"

using Values = std::vector<uint64_t>;
using OffsetPairs = std::vector<std::pair<int64_t, int64_t>>;

inline int64_t drawInt(std::mt19937& random, int64_t low, int64_t high) {
    return low + random() % (high - low + 1);
}

// Returns the (source, target) offsets of every coordinate, in row-major order.
inline OffsetPairs enumeratePairs(const StridedCopy& copy) {
    OffsetPairs pairs = {{copy.sourceOffset, copy.targetOffset}};
    for (const StridedAxis& axis : copy.axes) {
        OffsetPairs expanded;
        for (const auto& [source, target] : pairs) {
            for (int64_t i = 0; i < axis.size; ++i) {
                expanded.emplace_back(source + i * axis.source, target + i * axis.target);
            }
        }
        pairs = std::move(expanded);
    }
    return pairs;
}

// Maps a dense row-major index of `tensor` to its stored offset.
inline int64_t getStoredOffset(const TensorType& tensor, int64_t index) {
    const Ints strides = tensor.strides();
    int64_t offset = 0;
    for (int axis = tensor.rank(); axis-- > 0; index /= tensor.shape[axis]) {
        offset += index % tensor.shape[axis] * strides[axis];
    }
    return offset;
}

inline uint64_t getInitialValue(BufferId buffer, int64_t offset) {
    const uint64_t value = (offset * 64 + buffer + 1) * 0x9e3779b97f4a7c15u;
    return value ^ value >> 29;
}

inline Values makeInitialValues(BufferId buffer, int64_t count) {
    Values values(count);
    for (int64_t offset = 0; offset < count; ++offset) {
        values[offset] = getInitialValue(buffer, offset);
    }
    return values;
}

// Overwrites each target of `copy` with the sum of its sources.
inline void applyCopy(const StridedCopy& copy, Values& values) {
    const OffsetPairs pairs = enumeratePairs(copy);
    for (const auto& pair : pairs) {
        values.at(pair.second) = 0;
    }
    for (const auto& [source, target] : pairs) {
        values[target] += copy.source == kNoBuffer ? 0 : getInitialValue(copy.source, source);
    }
}

inline std::string listKernels(const Plan& plan) {
    return listKernels(plan.launches());
}

// Returns the buffer that is bound to `pointer`, a member of `params`.
template <typename Params>
BufferId getBoundBuffer(const Launch& launch, const Params& params, const void* pointer) {
    return getBoundBuffer(launch, static_cast<const char*>(pointer) - reinterpret_cast<const char*>(&params));
}

class CopySimulator {
public:
    // An out-of-bounds access throws.
    static Values runPlan(const Plan& plan, int elementBytes = 4) {
        CopySimulator simulator;
        for (BufferId buffer = 0; buffer < plan.bufferCount(); ++buffer) {
            simulator.mBuffers.push_back(makeInitialValues(buffer, plan.bytes(buffer) / elementBytes));
        }
        for (const Launch& launch : plan.launches()) {
            const size_t suffix = launch.kernel.rfind('_');
            const std::string kind = launch.kernel.substr(0, suffix);
            simulator.mWordBytes = kind == "copy_sums" ? elementBytes : std::stoi(launch.kernel.substr(suffix + 2)) / 8;
            simulator.mLanes = simulator.mWordBytes / elementBytes;
            kind == "copy_direct"    ? simulator.runBatch<SingleCopyParams>(launch)
            : kind == "copy_batch"   ? simulator.runBatch<BatchedCopyParams>(launch)
            : kind == "copy_rows"    ? simulator.runBatch<RowCopyParams>(launch)
            : kind == "copy_columns" ? simulator.runColumns(launch)
            : kind == "copy_squares" ? simulator.runSquares(launch)
            : kind == "copy_tiles"   ? simulator.runTiles(launch)
                                     : simulator.runSums(launch);
        }
        return simulator.mBuffers[plan.output()];
    }

private:
    using Offsets = std::pair<uint32_t, uint32_t>;

    static uint32_t takeCoordinate(uint32_t& index, const FastDivmod& size) {
        const uint32_t coordinate = index % size.value;
        index /= size.value;
        return coordinate;
    }

    // Axis is CopyAxis or TileLocalAxis: a size and two strides.
    template <typename Axis>
    static Offsets addOffsets(Offsets offsets, uint32_t index, const Axis* axes, int rank) {
        for (int axis = 0; axis < rank; ++axis) {
            const auto& [size, firstStride, secondStride] = axes[axis];
            const uint32_t coordinate = takeCoordinate(index, size);
            offsets = {offsets.first + coordinate * firstStride, offsets.second + coordinate * secondStride};
        }
        return offsets;
    }

    template <typename Params>
    Offsets bindBuffers(const Launch& launch, const Params& params, const CopyBuffers& buffers) {
        mSource = getBoundBuffer(launch, params, &buffers.source);
        mTarget = getBoundBuffer(launch, params, &buffers.target);
        return {buffers.sourceOffset, buffers.targetOffset};
    }

    void copyWord(uint32_t source, uint32_t target, bool hasSource = true) {
        for (size_t lane = 0; lane < mLanes; ++lane) {
            mBuffers.at(mTarget).at(target * mLanes + lane) =
                hasSource && mSource != kNoBuffer ? mBuffers[mSource].at(source * mLanes + lane) : 0;
        }
    }

    void copyItem(const CopyDescriptor& copy, const CopyAxis* axes, Offsets base, uint32_t item) {
        const auto [source, target] = addOffsets(base, item, axes, copy.rank);
        copyWord(source, target);
    }

    void copyItem(const RowCopyDescriptor& copy, const RowCopyAxis* axes, Offsets base, uint32_t item) {
        const uint32_t lanes = kVectorBytes / mWordBytes;
        const uint32_t vector = takeCoordinate(item, axes[0].size);
        bool hasSource = true;
        for (const RowCopyAxis* axis = axes + 1; axis < axes + copy.rank; ++axis) {
            const uint32_t coordinate = takeCoordinate(item, axis->size);
            base.first += (coordinate - axis->validBegin) * axis->sourceStride;
            base.second += coordinate * axis->targetStride;
            hasSource = hasSource && coordinate - axis->validBegin < axis->validCount;
        }
        for (uint32_t lane = 0; lane < lanes; ++lane) {
            const uint32_t column = vector * lanes - base.second % lanes + lane;
            const uint32_t sourceColumn = column - axes[0].validBegin;
            if (column < copy.rowLength) {
                copyWord(base.first + sourceColumn * axes[0].sourceStride, base.second + column,
                         hasSource && sourceColumn < axes[0].validCount);
            }
        }
    }

    template <typename Batch>
    void runBatch(const Launch& launch) {
        const auto batch = getParams<Batch>(launch);
        const bool isOneItemPerThread = std::is_same_v<Batch, RowCopyParams> || mWordBytes == kVectorBytes;
        for (uint32_t index = 0; index < batch.copyCount.value; ++index) {
            const auto& copy = batch.copies[index];
            REQUIRE(copy.itemsPerBlock <= kBlockSize * (isOneItemPerThread ? 1 : kDirectWordsPerThread<1>));
            REQUIRE(launch.blocks / batch.copyCount.value * copy.itemsPerBlock >= copy.itemCount);
            const Offsets base = bindBuffers(launch, batch, copy.buffers);
            for (uint32_t item = 0; item < copy.itemCount; ++item) {
                copyItem(copy, batch.axes + copy.firstAxis, base, item);
            }
        }
    }

    void runColumns(const Launch& launch) {
        const auto params = getParams<ColumnCopyParams>(launch);
        const uint32_t steps = mWordBytes == 4 ? kColumnSteps<4> : kColumnSteps<2>;
        REQUIRE(params.rowLength * params.rowGroups <= kMaxColumnItems);
        REQUIRE(launch.blocks == ceilDiv(params.rowCount, steps * params.rowGroups));
        uint32_t itemCount = 0;
        for (uint32_t index = 0; index < params.copyCount.value; ++index) {
            const ColumnCopyDescriptor& copy = params.copies[index];
            const CopyAxis* axes = params.axes + copy.firstAxis;
            const Offsets base = bindBuffers(launch, params, copy.buffers);
            uint32_t columnCount = 1;
            for (int axis = 0; axis < copy.rank; ++axis) {
                columnCount *= axes[axis].size.value;
            }
            REQUIRE(copy.firstItem == itemCount);
            itemCount += columnCount * params.rowGroups;
            for (uint32_t column = 0; column < columnCount; ++column) {
                const auto [source, target] = addOffsets(base, column, axes, copy.rank);
                for (uint32_t row = 0; row < params.rowCount; ++row) {
                    copyWord(source + row * copy.rowStride, target + row * params.rowLength);
                }
            }
        }
        REQUIRE(itemCount == params.rowLength * params.rowGroups);
    }

    void runSquares(const Launch& launch) {
        const auto params = getParams<SquareParams>(launch);
        const Offsets base = bindBuffers(launch, params, params.buffers);
        const uint32_t side = mWordBytes == 4 ? kSquareSide<4> : kSquareSide<2>;
        REQUIRE(launch.blocks == ceilDiv(params.threadCount, kBlockSize));
        for (uint32_t thread = 0; thread < params.threadCount; ++thread) {
            uint32_t index = thread;
            uint32_t y = takeCoordinate(index, params.innerY);
            uint32_t x = takeCoordinate(index, params.innerX);
            y += takeCoordinate(index, params.outerY) * params.innerY.value;
            x += takeCoordinate(index, params.outerX) * params.innerX.value;
            const auto [source, target] = addOffsets(base, index, params.axes, params.rank);
            for (uint32_t i = 0; i < side * side && x < params.width && y < params.height; ++i) {
                const uint32_t row = y * side + i / side;
                const uint32_t column = x * side + i % side;
                copyWord(source + row * params.sourcePitch + column, target + column * params.targetPitch + row);
            }
        }
    }

    void runTiles(const Launch& launch) {
        const auto params = getParams<TileParams>(launch);
        const TileLoadPattern& load = params.load;
        const TileStorePattern& store = params.store;
        const uint32_t lanes = kVectorBytes / mWordBytes;
        REQUIRE(load.activeThreads <= kBlockSize);
        REQUIRE(load.stepCount <= getMaxTileSteps(mWordBytes));
        REQUIRE(store.vectorsPerRun.value == std::max(store.runLength / lanes, 1u));
        bool isValid = true;
        for (uint32_t block = 0; block < launch.blocks; ++block) {
            auto [source, target] = bindBuffers(launch, params, params.buffers);
            uint32_t index = block;
            for (const TileGridAxis* axis = params.axes; axis < params.axes + params.rank; ++axis) {
                const uint32_t start =
                    std::min(takeCoordinate(index, axis->tiles.size) * axis->extent, axis->lastStart);
                source += start * axis->tiles.sourceStride;
                target += start * axis->tiles.targetStride;
            }
            const uint32_t misalignment = target * mWordBytes % kVectorBytes;
            Ints sources(getTileCapacity(mWordBytes), -1);  // the source offset of each word of shared memory
            for (uint32_t thread = 0; thread < load.activeThreads; ++thread) {
                const auto [global, shared] = addOffsets({source, misalignment}, thread, load.axes, load.rank);
                for (int step = 0; step < load.stepCount; ++step) {
                    sources.at((shared + load.sharedOffsets[step]) / mWordBytes) = global + load.globalOffsets[step];
                }
            }
            for (uint32_t run = 0; run < store.runCount; ++run) {
                const auto [global, shared] = addOffsets({target, misalignment}, run, store.axes, store.rank);
                isValid = isValid && global % lanes == shared / mWordBytes % lanes &&
                          (store.isUnaligned || (global | store.runLength) % lanes == 0);
                for (uint32_t word = 0; word < store.runLength; ++word) {
                    const int64_t offset = sources.at(shared / mWordBytes + word);
                    isValid = isValid && (offset >= 0 || params.needsZeroFill);
                    copyWord(offset, global + word, offset >= 0);
                }
            }
        }
        REQUIRE_MESSAGE(isValid, "a run is misaligned, or stores uninitialised shared memory");
    }

    void runSums(const Launch& launch) {
        const auto params = getParams<SumParams>(launch);
        const Offsets base = bindBuffers(launch, params, params.buffers);
        REQUIRE(launch.blocks == ceilDiv(params.outputCount * params.threadsPerOutput, kBlockSize));
        for (uint32_t output = 0; output < params.outputCount; ++output) {
            const Offsets offsets = addOffsets(base, output, params.keptAxes, params.keptRank);
            uint64_t sum = 0;
            for (uint32_t i = 0; i < params.reductionSize; ++i) {
                sum += mBuffers.at(mSource).at(addOffsets(offsets, i, params.reducedAxes, params.reducedRank).first);
            }
            mBuffers.at(mTarget).at(offsets.second) = sum;
        }
    }

    std::vector<Values> mBuffers;
    BufferId mSource = kNoBuffer;
    BufferId mTarget = kNoBuffer;
    int mWordBytes = 0;
    size_t mLanes = 0;  // elements per word
};
