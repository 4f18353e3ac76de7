// Normalisation kernels. A Rule reduces a row to its centre (the mean or maximum, for example), computes each element's
// deviation from it, and scales the deviations by a function of their total.
#pragma once

#include "kernel/ThreadGroup.cuh"
#include "kernel/normalise/RowFragment.cuh"

namespace MNN::CUDA::inline opgen {

// Single pass, for rows that fit in a thread group's registers.
template <typename Rule, int Lanes, int Count, RowAlignment Alignment = RowAlignment::Aligned>
OPGEN_DEVICE void normaliseRows(const NormaliseParams& params) {
    RowFragment<Rule, Lanes, Count, Alignment> fragment(params, Row(params, blockIdx.x), 0, params.groupBits);
    fragment.storeSum();
    const auto length = static_cast<float>(params.length);
    float centre = 0;
    if (params.isCentred) {
        const float reduced = groupAllReduce(fragment.reduce(), params.groupBits, params.strideBits, Combining<Rule>());
        centre = Rule::centre(reduced, length);
    }
    const float total = groupAllReduce(fragment.computeDeviations(centre), params.groupBits, params.strideBits, Plus());
    fragment.storeScaled(Rule::scale(total, length, params.epsilon));
}

template <typename Rule>
OPGEN_DEVICE void normaliseUnalignedRows(const NormaliseParams& params) {
    constexpr int kLanes = kVectorLanes<typename Rule::Element>;
    normaliseRows<Rule, kLanes, kPeeledFragmentVectors * kLanes, RowAlignment::Unaligned>(params);
}

template <typename Rule, int Lanes>
using ChunkFragment = std::conditional_t<Lanes == 1, RowFragment<Rule, 1, kSmallFragmentSize, RowAlignment::Aligned>,
                                         RowFragment<Rule, Lanes, kPeeledFragmentVectors * Lanes, RowAlignment::Any>>;

// A long contiguous row always has a whole block, and as a constant this turns the packs' offsets into immediates.
template <int Lanes>
OPGEN_DEVICE uint32_t getChunkGroupBits(const NormaliseParams& params) {
    return Lanes > 1 ? kBlockBits : params.groupBits;
}

template <typename Rule>
struct StatisticsReducer {
    const NormaliseParams& params;

    OPGEN_DEVICE float getCentre(const RowStatistics& part) const {
        return params.isCentred ? Rule::centre(part.reduced, part.count) : 0.0f;
    }

    OPGEN_DEVICE float recentreTotal(const RowStatistics& part, const RowStatistics& merged) const {
        return part.count > 0 ? Rule::recentre(part.total, part.count, getCentre(part) - getCentre(merged)) : 0.0f;
    }

    OPGEN_DEVICE RowStatistics merge(const RowStatistics& a, const RowStatistics& b) const {
        RowStatistics merged = {Rule::combine(a.reduced, b.reduced), 0, a.count + b.count};
        merged.total = recentreTotal(a, merged) + recentreTotal(b, merged);
        return merged;
    }

    OPGEN_DEVICE RowStatistics reduceGroup(const RowStatistics& part, uint32_t groupBits) const {
        using Pair = Pack<float, 2>;
        const auto combine = [](Pair a, Pair b) { return Pair{{Rule::combine(a[0], b[0]), a[1] + b[1]}}; };
        const Pair pair = groupAllReduce(Pair{{part.reduced, part.count}}, groupBits, params.strideBits, combine);
        RowStatistics merged = {pair[0], 0, pair[1]};
        merged.total = groupAllReduce(recentreTotal(part, merged), groupBits, params.strideBits, Plus());
        return merged;
    }
};

// The first of two passes for longer rows. A tile is one RowFragment per thread of the group.
template <typename Rule, int Lanes>
OPGEN_DEVICE void computeChunkStatistics(const NormaliseParams& params, const Row& row, uint32_t chunk) {
    const StatisticsReducer<Rule> reducer = {params};
    RowStatistics statistics = {Rule::start(), 0, 0};
    for (uint32_t tile = chunk * params.chunkTiles; tile < (chunk + 1) * params.chunkTiles; ++tile) {
        ChunkFragment<Rule, Lanes> fragment(params, row, tile, getChunkGroupBits<Lanes>(params));
        RowStatistics part = {fragment.reduce(), 0, fragment.count()};
        part.total = fragment.computeDeviations(reducer.getCentre(part));
        statistics = reducer.merge(statistics, part);
    }
    statistics = reducer.reduceGroup(statistics, params.groupBits);
    if (row.threadRank == 0 && row.isValid) {
        params.chunkStatistics[row.index * params.chunks.value + chunk] = statistics;
    }
}

template <typename Rule, int Lanes>
OPGEN_DEVICE void writeChunk(const NormaliseParams& params, const Row& row, uint32_t chunk) {
    const StatisticsReducer<Rule> reducer = {params};
    RowStatistics statistics = {Rule::start(), 0, 0};
    const uint32_t mergeSize = 1u << params.mergeBits;
#pragma unroll 1
    for (uint32_t index = row.threadRank & (mergeSize - 1); index < params.chunks.value; index += mergeSize) {
        statistics = reducer.merge(statistics, params.chunkStatistics[row.index * params.chunks.value + index]);
    }
    statistics = reducer.reduceGroup(statistics, params.mergeBits);
    const float centre = reducer.getCentre(statistics);
    const float scale = Rule::scale(statistics.total, statistics.count, params.epsilon);
    for (uint32_t tile = (chunk + 1) * params.chunkTiles; tile-- > chunk * params.chunkTiles;) {
        ChunkFragment<Rule, Lanes> fragment(params, row, tile, getChunkGroupBits<Lanes>(params));
        fragment.storeSum();
        fragment.computeDeviations(centre);
        fragment.storeScaled(scale);
    }
}

// The output pass runs in reverse block order, so that it starts on cached data.
template <typename Rule, int Lanes>
OPGEN_DEVICE void normaliseChunks(const NormaliseParams& params) {
    uint32_t block = params.isOutputPass ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const uint32_t chunk = divmod(block, params.chunks);
    if (params.isOutputPass) {
        writeChunk<Rule, Lanes>(params, Row(params, block), chunk);
    } else {
        computeChunkStatistics<Rule, Lanes>(params, Row(params, block), chunk);
    }
}

}  // namespace MNN::CUDA::inline opgen
