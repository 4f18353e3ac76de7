// Prefix scan kernels. A thread group iterates over one chunk of a row, and keeps the carry in the compute type.
#pragma once

#include "kernel/ThreadGroup.cuh"
#include "kernel/scan/ScanParams.hpp"

namespace MNN::CUDA::inline opgen {

// One thread group's chunk of a row, with the carry from the preceding chunks.
template <typename Rule>
struct ScanItem {
    using T = typename Rule::Element;

    uint32_t index;
    uint32_t begin;
    uint32_t rowStart;  // offset of the row's first element in scan order: its last in memory if `reverse`
    bool isValid;
    bool skipsFirst;  // the seed already includes the first element
    Wide<T> carry;

    OPGEN_DEVICE explicit ScanItem(const ScanParams& params) {
        // Totals are computed in reverse block order, so that the following scan starts on cached data.
        const uint32_t block = params.totals != nullptr ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
        index = block * (kBlockSize >> params.groupBits) + (threadIdx.x >> params.groupBits);
        isValid = index < params.itemCount;
        uint32_t outer = index;
        const uint32_t inner = divmod(outer, params.innerSize);
        begin = divmod(outer, params.chunks) * params.chunkLength;
        rowStart = (outer * params.length + (params.reverse ? params.length - 1 : 0)) * params.innerSize.value + inner;
        skipsFirst = params.seeds != nullptr && !params.exclusive;
        const auto* carries = static_cast<const Wide<T>*>(params.carries);
        carry = isValid && carries != nullptr ? carries[index] : Rule::start();
        if (isValid && params.seeds != nullptr && params.totals == nullptr) {
            carry = Rule::combine(widen(static_cast<const T*>(params.seeds)[rowStart]), carry);
        }
    }

    OPGEN_DEVICE void storeTotal(const ScanParams& params) const {
        if (isValid && params.totals != nullptr) {
            static_cast<Wide<T>*>(params.totals)[index] = carry;
        }
    }
};

template <typename T, int Lanes>
OPGEN_DEVICE Pack<T, Lanes> reversePackIf(bool reverse, const Pack<T, Lanes>& pack) {
    Pack<T, Lanes> result;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        result[lane] = reverse ? pack[Lanes - 1 - lane] : pack[lane];
    }
    return result;
}

// For innerSize == 1. A row is extended to vector boundaries, and its two partial vectors use scalar stores.
template <typename Rule>
OPGEN_DEVICE void scanRows(const ScanParams& params) {
    using T = typename Rule::Element;
    constexpr int kLanes = kVectorLanes<T>;
    using Values = Pack<Wide<T>, kLanes>;

    ScanItem<Rule> item(params);
    const uint32_t groupSize = 1u << params.groupBits;
    const uint32_t threadRank = threadIdx.x & (groupSize - 1);
    const int misalignment = static_cast<int>(params.reverse ? ~item.rowStart % kLanes : item.rowStart % kLanes);
    const int length = item.isValid ? static_cast<int>(params.length) : -kLanes;
    const int direction = params.reverse ? -1 : 1;
    const T* input = static_cast<const T*>(params.input);
    T* output = static_cast<T*>(params.output);
    const auto getOffset = [&](int index) { return item.rowStart + index * direction; };
    const auto getPackOffset = [&](int index) { return getOffset(params.reverse ? index + kLanes - 1 : index); };
    // Partial vectors are loaded whole and masked, unless the row's last one would cross the end of the tensor.
    const bool isLoadable =
        (params.reverse ? item.rowStart + 1 : item.rowStart + length) <= params.elementCount / kLanes * kLanes;

    for (uint32_t chunkOffset = 0; chunkOffset < params.chunkLength; chunkOffset += kScanVectors * groupSize * kLanes) {
        const int start = static_cast<int>(item.begin + chunkOffset + threadRank * kLanes) - misalignment;
        const auto getStart = [&](int k) { return start + k * static_cast<int>(groupSize) * kLanes; };
        const auto isFullPack = [&](int k) { return getStart(k) >= item.skipsFirst && getStart(k) + kLanes <= length; };
        uint4 vectors[kScanVectors] = {};
#pragma unroll
        for (int k = 0; k < kScanVectors; ++k) {
            if (isLoadable && getStart(k) < length) {
                vectors[k] = *reinterpret_cast<const uint4*>(input + getPackOffset(getStart(k)));
            }
        }
#pragma unroll
        for (int k = 0; k < kScanVectors; ++k) {
            if (chunkOffset + k * groupSize * kLanes >= params.chunkLength) {
                continue;
            }
            const int first = getStart(k);
            Values values = widened(reversePackIf(params.reverse, bitCast<Pack<T, kLanes>>(vectors[k])));
            if (!isLoadable || !isFullPack(k)) {
#pragma unroll
                for (int lane = 0; lane < kLanes; ++lane) {
                    if (first + lane < item.skipsFirst || first + lane >= length) {
                        values[lane] = Rule::start();
                    } else if (!isLoadable) {
                        values[lane] = widen(input[getOffset(first + lane)]);
                    }
                }
            }
#pragma unroll
            for (int lane = 1; lane < kLanes; ++lane) {
                values[lane] = Rule::combine(values[lane - 1], values[lane]);
            }
            const auto prefix = groupExclusiveScan(values[kLanes - 1], Rule::start(), groupSize, Combining<Rule>());
            const Wide<T> carryIn = Rule::combine(item.carry, prefix.before);
            item.carry = Rule::combine(item.carry, prefix.total);
            if (params.totals != nullptr || first >= length) {
                continue;
            }
#pragma unroll
            for (int lane = kLanes - 1; lane >= 0; --lane) {
                const Wide<T> previous = lane > 0 ? values[lane > 0 ? lane - 1 : 0] : Rule::start();
                values[lane] = Rule::combine(carryIn, params.exclusive ? previous : values[lane]);
            }
            const auto results = narrowed<T>(values);
            if (isFullPack(k)) {
                reversePackIf(params.reverse, results).store(output + getPackOffset(first));
                continue;
            }
#pragma unroll
            for (int lane = 0; lane < kLanes; ++lane) {
                if (first + lane >= 0 && first + lane < length) {
                    output[getOffset(first + lane)] = results[lane];
                }
            }
        }
    }
    if (threadRank == 0) {
        item.storeTotal(params);
    }
}

// For innerSize > 1. Each thread scans one chunk sequentially, and prefetches one iteration ahead.
template <typename Rule>
OPGEN_DEVICE void scanColumns(const ScanParams& params) {
    using T = typename Rule::Element;
    ScanItem<Rule> item(params);
    if (!item.isValid) {
        return;
    }
    const uint32_t stride = params.reverse ? 0u - params.innerSize.value : params.innerSize.value;
    const uint32_t end = atMost(item.begin + params.chunkLength, params.length);
    const T* input = static_cast<const T*>(params.input);
    T* output = static_cast<T*>(params.output);
    const auto load = [&](uint32_t index) { return input[item.rowStart + atMost(index, end - 1) * stride]; };

    T prefetched[kScanScalars];
#pragma unroll
    for (int k = 0; k < kScanScalars; ++k) {
        prefetched[k] = load(item.begin + k);
    }
#pragma unroll 1
    for (uint32_t first = item.begin; first < end; first += kScanScalars) {
        Wide<T> values[kScanScalars];
#pragma unroll
        for (int k = 0; k < kScanScalars; ++k) {
            values[k] = widen(prefetched[k]);
            prefetched[k] = load(first + kScanScalars + k);
        }
        values[0] = item.skipsFirst && first == 0 ? Rule::start() : values[0];
#pragma unroll
        for (int k = 0; k < kScanScalars; ++k) {
            const Wide<T> carryIn = item.carry;
            item.carry = first + k < end ? Rule::combine(carryIn, values[k]) : carryIn;
            if (first + k < end && params.totals == nullptr) {
                output[item.rowStart + (first + k) * stride] = narrow<T>(params.exclusive ? carryIn : item.carry);
            }
        }
    }
    item.storeTotal(params);
}

}  // namespace MNN::CUDA::inline opgen
