// Normalises groups of channels over all pixels of a channels-last image. A thread keeps one pack of channels and
// iterates over pixels, so accesses are vectorised and coalesced for any group width.
#pragma once

#include "kernel/reduction/Primitives.cuh"

namespace MNN::CUDA::inline opgen {

class GroupNormBlock {
public:
    OPGEN_DEVICE explicit GroupNormBlock(const GroupNormParams& params) : mParams(params) {
        uint32_t image = blockIdx.x;
        const uint32_t tile = divmod(image, params.tiles);
        mChunk = divmod(image, params.chunks);
        uint32_t pixelRank = threadIdx.x;
        mTileChannel = divmod(pixelRank, params.tilePacks) * kProgramLanes;
        mChannel = tile * params.tilePacks.value * kProgramLanes + mTileChannel;
        mGroup = atMost(threadIdx.x >> params.groupBits, params.tileGroups - 1);
        mFirstPartial = ((image * params.tiles.value + tile) * params.tileGroups + mGroup) * params.chunks.value;
        const uint32_t firstPixel = mChunk * params.chunkPixels;
        mChunkPixels = atMost(params.pixelCount - firstPixel, params.chunkPixels);
        const bool isActive = pixelRank < atMost(params.pixelStep, mChunkPixels) && mChannel < params.pitch;
        const uint32_t chunkStart = (image * params.pixelCount + firstPixel) * params.pitch;
        mBegin = isActive ? chunkStart + pixelRank * params.pitch + mChannel : 0;
        mEnd = isActive ? chunkStart + mChunkPixels * params.pitch : 0;
    }

    OPGEN_DEVICE void run(const ElementwiseProgram& epilogue) {
        __shared__ SharedMemory shared;
        visitNormaliseRule(mParams.rule, [&](auto rule) {
            const bool isMerge = mParams.isOutputPass && mParams.chunks.value > 1;
            const GroupStatistics statistics = isMerge ? mergeChunks(rule) : reduceChunk(rule, shared);
            const bool isLeader = threadIdx.x == mGroup << mParams.groupBits;
            __syncthreads();
            if (isLeader && mParams.isOutputPass) {
                shared.reduced[mGroup] = getCentre(rule, statistics);
                shared.totals[mGroup] = rule.scale(statistics.total, statistics.count, mParams.epsilon);
            } else if (isLeader) {
                mParams.partials[mFirstPartial + mChunk] = statistics;
            }
        });
        if (mParams.isOutputPass) {
            __syncthreads();
            writeOutput(epilogue, shared.reduced, shared.totals);
        }
    }

private:
    static constexpr int kBatch = 4;  // loads in flight per thread

    // The statistics of each lane of each thread. The output pass reuses the arrays for centres and scales.
    struct SharedMemory {
        alignas(kVectorBytes) float reduced[kBlockSize * kProgramLanes];
        float totals[kBlockSize * kProgramLanes];
        float counts[kBlockSize];
    };

    template <typename Rule>
    OPGEN_DEVICE float getCentre(Rule, const GroupStatistics& part) const {
        return mParams.isCentred ? Rule::centre(part.reduced, part.count) : 0.0f;
    }

    template <typename Rule>
    OPGEN_DEVICE float recentreTotal(Rule rule, const GroupStatistics& part, float centre) const {
        return part.count > 0 ? Rule::recentre(part.total, part.count, getCentre(rule, part) - centre) : 0.0f;
    }

    // Loads up to Count packs from `offset` on, and returns their number.
    template <int Count>
    OPGEN_DEVICE int loadPixels(uint32_t offset, FloatPack (&values)[Count]) const {
        int count = 0;
        visitStorageType(mParams.inputType, [&](auto element) {
            using T = decltype(element);
            Pack<T, kProgramLanes> packs[Count] = {};
#pragma unroll
            for (int k = 0; k < Count; ++k, offset += getStride()) {
                if (offset < mEnd) {
                    packs[k] = packs[k].load(static_cast<const T*>(mParams.input) + offset);
                    ++count;
                }
            }
#pragma unroll
            for (int k = 0; k < Count; ++k) {
                values[k] = widened(packs[k]);
            }
        });
        return count;
    }

    OPGEN_DEVICE uint32_t getStride() const {
        return mParams.pixelStep * mParams.pitch;
    }

    template <typename Rule>
    OPGEN_DEVICE GroupStatistics reduceChunk(Rule rule, SharedMemory& shared) const {
        FloatPack reduced = FloatPack::filled(Rule::start());
        FloatPack totals = {};
        float count = 0;
#pragma unroll 1
        for (uint32_t offset = mBegin; offset < mEnd; offset += kBatch * getStride()) {
            FloatPack values[kBatch];
            const int batchCount = loadPixels(offset, values);
#pragma unroll
            for (int lane = 0; lane < kProgramLanes; ++lane) {
                const GroupStatistics previous = {reduced[lane], totals[lane], count};
#pragma unroll
                for (int k = 0; k < kBatch; ++k) {
                    reduced[lane] = k < batchCount ? Rule::combine(reduced[lane], values[k][lane]) : reduced[lane];
                }
                const float centre = getCentre(rule, {reduced[lane], 0, count + batchCount});
                totals[lane] = recentreTotal(rule, previous, centre);
#pragma unroll
                for (int k = 0; k < kBatch; ++k) {
                    totals[lane] += k < batchCount ? Rule::measure(Rule::deviation(values[k][lane], centre)) : 0.0f;
                }
            }
            count += batchCount;
        }
        reduced.store(shared.reduced + threadIdx.x * kProgramLanes);
        totals.store(shared.totals + threadIdx.x * kProgramLanes);
        shared.counts[threadIdx.x] = count;
        __syncthreads();
        const uint32_t width = mParams.groupWidth.value;
        return mergeParts(rule, mParams.pixelStep * width, mChunkPixels, [&](uint32_t pixelRank) {
            const uint32_t channel = mGroup * width + divmod(pixelRank, mParams.groupWidth);
            const uint32_t index = pixelRank * mParams.tilePacks.value * kProgramLanes + channel;
            return GroupStatistics{shared.reduced[index], shared.totals[index], shared.counts[index / kProgramLanes]};
        });
    }

    template <typename Rule>
    OPGEN_DEVICE GroupStatistics mergeChunks(Rule rule) const {
        return mergeParts(rule, mParams.chunks.value, mParams.pixelCount,
                          [&](uint32_t chunk) { return mParams.partials[mFirstPartial + chunk]; });
    }

    // Merges the `partCount` statistics that cover `pixelCount` pixels of this thread's group.
    template <typename Rule, typename GetPart>
    OPGEN_DEVICE GroupStatistics mergeParts(Rule rule, uint32_t partCount, uint32_t pixelCount, GetPart getPart) const {
        const uint32_t groupSize = 1u << mParams.groupBits;
        GroupStatistics merged = {Rule::start(), 0, static_cast<float>(pixelCount * mParams.groupWidth.value)};
#pragma unroll 4
        for (uint32_t index = threadIdx.x & (groupSize - 1); index < partCount; index += groupSize) {
            merged.reduced = Rule::combine(merged.reduced, getPart(index).reduced);
        }
        merged.reduced = groupAllReduce(merged.reduced, mParams.groupBits, 0, RuleCombiner<true>{mParams.rule});
        const float centre = getCentre(rule, merged);
#pragma unroll 2
        for (uint32_t index = threadIdx.x & (groupSize - 1); index < partCount; index += groupSize) {
            merged.total += recentreTotal(rule, getPart(index), centre);
        }
        merged.total = groupAllReduce(merged.total, mParams.groupBits, 0, Plus());
        return merged;
    }

    OPGEN_DEVICE void writeOutput(const ElementwiseProgram& epilogue, const float* groupCentres,
                                  const float* groupScales) const {
        FloatPack centres;
        FloatPack scales;
#pragma unroll
        for (int lane = 0; lane < kProgramLanes; ++lane) {
            uint32_t group = mTileChannel + lane;
            divmod(group, mParams.groupWidth);
            centres[lane] = groupCentres[atMost(group, mParams.tileGroups - 1)];
            scales[lane] = groupScales[atMost(group, mParams.tileGroups - 1)];
        }
#pragma unroll 1
        for (uint32_t offset = mBegin; offset < mEnd;) {
            FloatPack batch[kBatch];
            const int batchCount = loadPixels(offset, batch);
#pragma unroll 1
            for (int k = 0; k < batchCount; ++k, offset += getStride()) {
                FloatPack values = batch[0];
                shiftPacks(batch, batch[kBatch - 1]);
                visitNormaliseRule(mParams.rule, [&](auto rule) {
#pragma unroll
                    for (int lane = 0; lane < kProgramLanes; ++lane) {
                        values[lane] = rule.deviation(values[lane], centres[lane]) * scales[lane];
                    }
                });
                runProgram<false>(epilogue, offset, values);
                clearPadding(values, mChannel, mParams.channelCount);
                visitStorageType(mParams.outputType, [&](auto element) {
                    using T = decltype(element);
                    narrowed<T>(values).store(static_cast<T*>(mParams.output) + offset);
                });
            }
        }
    }

    const GroupNormParams mParams;  // with a reference, clang copies all parameters to local memory
    uint32_t mChunk;
    uint32_t mChunkPixels;
    uint32_t mTileChannel;  // of the thread's first lane
    uint32_t mChannel;
    uint32_t mGroup;  // within the tile: the one whose statistics the thread merges
    uint32_t mFirstPartial;
    uint32_t mBegin;  // the offsets of the thread's packs
    uint32_t mEnd;
};

}  // namespace MNN::CUDA::inline opgen
