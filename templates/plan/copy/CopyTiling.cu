// Selects the tile shape of the shared-memory copy, and computes its load and store patterns.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "plan/copy/CopyLaunch.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Candidate run lengths: multiples of 16 about 6% apart, then every length from 32 down.
int64_t getNextShorterRun(int64_t run) {
    return run > 32 ? (run - run / 16) / 16 * 16 : run - 1;
}

// Stored runs are longer than loaded runs, since an unaligned end costs more to store. On an H100, an fp16 matrix of
// odd size took 1.64, 1.45, 1.30 and 1.27 times the bandwidth bound at ratios 1, 2, 4 and 8.
constexpr int64_t kStoreToLoadRunRatio = 8;

using AxisOrder = std::vector<size_t>;  // axis indices, innermost first

class Tiling {
public:
    Tiling(const StridedCopy& copy, int wordBytes, int64_t padding, int64_t minBlocks)
        : mCopy(copy),
          mWordBytes(wordBytes),
          mLanes(kVectorBytes / wordBytes),
          mPadding(padding),
          mTargetOrder(copy.axes.size()),
          mSharedStrides(copy.axes.size()) {
        std::iota(mTargetOrder.rbegin(), mTargetOrder.rend(), size_t{0});
        const auto getSortKey = [&](size_t axis) {
            return copy.axes[axis].source == 0 ? INT64_MAX : std::abs(copy.axes[axis].source);
        };
        mSourceOrder = mTargetOrder;
        std::stable_sort(mSourceOrder.begin(), mSourceOrder.end(),
                         [&](size_t a, size_t b) { return getSortKey(a) < getSortKey(b); });

        // Finds the longest runs whose tile fits a block and leaves about `minBlocks` blocks.
        const int64_t capacity = getMaxTileSteps(wordBytes) * kBlockSize;
        const int64_t maxVolume = std::clamp(copy.reads() / minBlocks, capacity / 4, capacity);
        for (int64_t run = maxVolume;; run = getNextShorterRun(run)) {
            mTileShape.assign(copy.axes.size(), 1);
            mTileShape.back() = padding > 0 ? copy.axes.back().size : 1;
            growTile(mSourceOrder, run);
            growTile(mTargetOrder, run * kStoreToLoadRunRatio);
            if (getVolume() <= maxVolume && countLoadSteps() <= getMaxTileSteps(wordBytes) && computeSharedLayout(0)) {
                break;
            }
        }
        selectSharedPadding();
    }

    // Returns the number of blocks.
    int64_t fillParams(TileParams& params) const {
        int64_t blocks = 1;
        for (size_t i : mTargetOrder) {
            const StridedAxis& axis = mCopy.axes[i];
            const int64_t tiles = ceilDiv(axis.size, mTileShape[i]);
            if (tiles > 1) {
                params.axes[params.rank++] = {makeCopyAxis({tiles, axis.source, axis.target}),
                                              static_cast<uint32_t>(mTileShape[i]),
                                              static_cast<uint32_t>(axis.size - mTileShape[i])};
                blocks *= tiles;
            }
        }
        params.needsZeroFill = mPadding > 0;
        params.load = makeLoadPattern();
        params.store = makeStorePattern();
        return blocks;
    }

private:
    // Grows the tile until it covers about `run` consecutive words in `order`.
    void growTile(const AxisOrder& order, int64_t run) {
        for (size_t axis : order) {
            // Balanced tile sizes minimise overlap. Multiples of 16 keep aligned rows aligned.
            const int64_t size = mCopy.axes[axis].size;
            const int64_t tiles = ceilDiv(size, run);
            const int64_t balanced = ceilDiv(size, tiles);
            const int64_t aligned = std::min(roundUp(balanced, 16), run);
            mTileShape[axis] =
                std::max(mTileShape[axis], (aligned * tiles - size) * 16 < size && tiles > 1 ? aligned : balanced);
            run /= size;
            if (run <= 1) {
                return;
            }
        }
    }

    int64_t getVolume() const {
        return std::accumulate(mTileShape.begin(), mTileShape.end(), int64_t{1}, std::multiplies<>());
    }

    int64_t getLoadExtent(size_t axis) const {
        return mTileShape[axis] - (axis + 1 == mTileShape.size() ? mPadding : 0);
    }

    // Returns the number of loading threads along each axis. Steps cover the remainder of the tile.
    Ints getThreadShape() const {
        Ints threads(mTileShape.size());
        int64_t remaining = kBlockSize;
        for (size_t axis : mSourceOrder) {
            threads[axis] = ceilDiv(getLoadExtent(axis), ceilDiv(getLoadExtent(axis), remaining));
            remaining /= threads[axis];
        }
        return threads;
    }

    int64_t countLoadSteps() const {
        const Ints threads = getThreadShape();
        int64_t count = 1;
        for (size_t axis : mSourceOrder) {
            count *= ceilDiv(getLoadExtent(axis), threads[axis]);
        }
        return count;
    }

    TileLocalAxis makeLocalAxis(size_t axis, int64_t size, int64_t stride) const {
        return {makeFastDivmod(size), static_cast<uint32_t>(stride),
                static_cast<uint32_t>(mSharedStrides[axis] * mWordBytes)};
    }

    TileLoadPattern makeLoadPattern() const {
        const Ints threads = getThreadShape();
        TileLoadPattern pattern{};
        pattern.activeThreads = 1;
        pattern.stepCount = 1;
        for (size_t axis : mSourceOrder) {
            const TileLocalAxis local = makeLocalAxis(axis, threads[axis], mCopy.axes[axis].source);
            if (threads[axis] > 1) {
                pattern.axes[pattern.rank++] = local;
                pattern.activeThreads *= local.size.value;
            }
            const int innerSteps = pattern.stepCount;
            for (int64_t next = threads[axis]; next < getLoadExtent(axis); next += threads[axis]) {
                const auto start = static_cast<uint32_t>(std::min(next, getLoadExtent(axis) - threads[axis]));
                for (int k = 0; k < innerSteps; ++k, ++pattern.stepCount) {
                    pattern.globalOffsets[pattern.stepCount] = pattern.globalOffsets[k] + start * local.globalStride;
                    pattern.sharedOffsets[pattern.stepCount] = pattern.sharedOffsets[k] + start * local.sharedStride;
                }
            }
        }
        return pattern;
    }

    TileStorePattern makeStorePattern() const {
        TileStorePattern pattern{};
        int64_t length = 1;
        int64_t alignment = std::gcd(mCopy.targetOffset, mLanes);  // of the start of every run
        for (size_t i : mTargetOrder) {
            const StridedAxis& axis = mCopy.axes[i];
            if (pattern.rank == 0 && axis.target == length && mSharedStrides[i] == length) {
                length *= mTileShape[i];
                const int64_t tileAlignment = mTileShape[i] < axis.size ? std::gcd(mTileShape[i], axis.size) : 0;
                alignment = std::gcd(alignment, tileAlignment * axis.target);
            } else {
                alignment = std::gcd(alignment, axis.target);
                if (mTileShape[i] > 1) {
                    pattern.axes[pattern.rank++] = makeLocalAxis(i, mTileShape[i], axis.target);
                }
            }
        }
        pattern.runCount = static_cast<uint32_t>(getVolume() / length);
        pattern.runLength = static_cast<uint32_t>(length);
        pattern.vectorsPerRun = makeFastDivmod(std::max<int64_t>(length / mLanes, 1));
        pattern.isUnaligned = std::gcd(alignment, length) != mLanes;
        return pattern;
    }

    // Lays out shared memory in target order, with strides congruent to the target's modulo a vector. The source's
    // innermost axis is padded by `padVectors`. Returns whether the tile fits.
    bool computeSharedLayout(int64_t padVectors) {
        int64_t size = 1;
        for (size_t axis : mTargetOrder) {
            const int64_t skew = ((mCopy.axes[axis].target - size) % mLanes + mLanes) % mLanes;
            mSharedStrides[axis] = size + skew + (axis == mSourceOrder[0] ? padVectors * mLanes : 0);
            size += (mTileShape[axis] - 1) * mSharedStrides[axis];
        }
        return size + mLanes <= getTileCapacity(mWordBytes);
    }

    // Returns the most accesses to one of the 32 4-byte banks among the block's first 128 bytes of shared stores.
    int getBankConflictDegree() const {
        const Ints threads = getThreadShape();
        const int slotBytes = std::max(mWordBytes, 4);
        const int banks = 128 / slotBytes;
        Ints slots;
        for (int64_t thread = 0; thread < banks; ++thread) {
            int64_t word = 0;
            int64_t index = thread;
            for (size_t axis : mSourceOrder) {
                word += index % threads[axis] * mSharedStrides[axis];
                index /= threads[axis];
            }
            slots.push_back(word * mWordBytes / slotBytes);
        }
        std::sort(slots.begin(), slots.end());
        slots.erase(std::unique(slots.begin(), slots.end()), slots.end());
        int accessCounts[32] = {};
        for (int64_t slot : slots) {
            ++accessCounts[slot % banks];
        }
        return *std::max_element(accessCounts, accessCounts + banks);
    }

    // Selects the smallest padding that minimises bank conflicts, unless it splits the runs into unaligned ones.
    void selectSharedPadding() {
        const TileStorePattern unpadded = makeStorePattern();
        int64_t bestPadVectors = 0;
        int minDegree = getBankConflictDegree();
        for (int64_t padVectors = 1; padVectors < 8 && minDegree > 1 && computeSharedLayout(padVectors); ++padVectors) {
            const TileStorePattern padded = makeStorePattern();
            const int degree = getBankConflictDegree();
            if (degree < minDegree && (padded.runLength == unpadded.runLength || !padded.isUnaligned)) {
                minDegree = degree;
                bestPadVectors = padVectors;
            }
        }
        computeSharedLayout(bestPadVectors);
    }

    const StridedCopy& mCopy;
    int mWordBytes;
    int64_t mLanes;
    int64_t mPadding;
    AxisOrder mTargetOrder;
    AxisOrder mSourceOrder;
    Ints mTileShape;
    Ints mSharedStrides;  // in words
};

}  // namespace

void launchTiles(Plan& plan, const StridedCopy& copy, BufferId target, int wordBytes, int64_t padding) {
    const Tiling tiling(copy, wordBytes, padding, 2 * plan.device().multiprocessorCount);
    TileParams params{};
    params.buffers = makeCopyBuffers(copy);
    const int64_t blocks = tiling.fillParams(params);
    plan.addLaunch(getCopyKernelName(KernelVariant::Tiles, wordBytes), blocks, params,
                   getCopyPointers(params.buffers, copy.source, target));
}

}  // namespace MNN::CUDA::inline opgen
