// The part of a row that one thread of a normalisation kernel holds in registers.
#pragma once

#include "kernel/Device.cuh"
#include "kernel/normalise/NormaliseParams.hpp"

namespace MNN::CUDA::inline opgen {

// A thread's row, and its rank in that row's group. Groups past the last row use its index and access no tensor.
struct Row {
    uint32_t index;
    uint32_t threadRank;
    uint32_t offset;
    bool isValid;
    bool isPadding;

    OPGEN_DEVICE Row(const NormaliseParams& params, uint32_t block) {
        const uint32_t groups = kBlockSize >> params.groupBits;
        const uint32_t localRow = params.strideBits > 0 ? threadIdx.x & (groups - 1) : threadIdx.x >> params.groupBits;
        threadRank = threadIdx.x >> params.strideBits & ((1u << params.groupBits) - 1);
        isValid = block * groups + localRow < params.rowCount;
        index = atMost(block * groups + localRow, params.rowCount - 1);
        uint32_t outer = index;
        uint32_t inner = divmod(outer, params.innerSize);
        offset = outer * params.storedLength * params.innerSize.value + inner;
        isPadding = divmod(inner, params.channelPitch) >= params.channels;
    }
};

// The rows that a kernel supports. Only an aligned row can have padding.
enum class RowAlignment { Aligned, Unaligned, Any };

// Up to `Count` elements, in packs that are one group size apart. Lanes > 1 requires a contiguous row.
// The packs of an unaligned row cover its whole vectors. In tile 0, each thread also holds up to one element of the
// head before them and one of the tail after them, so the group needs at least `Lanes` threads.
template <typename Rule, int Lanes, int Count, RowAlignment Alignment>
class RowFragment {
public:
    OPGEN_DEVICE RowFragment(const NormaliseParams& params, const Row& row, uint32_t tile, uint32_t groupBits)
        : mParams(params), mStep(Lanes << groupBits), mFirst(tile * kPacks * mStep + row.threadRank * Lanes) {
        const uint32_t innerSize = Lanes > 1 ? 1 : params.innerSize.value;
        mHeadLength = kPeels ? (0 - row.offset) % Lanes : 0;
        const uint32_t bodyLength = kPeels ? (params.storedLength - mHeadLength) / Lanes * Lanes : params.storedLength;
        const uint32_t storedCount = row.isValid ? bodyLength - atMost(mFirst, bodyLength) : 0;
        mPackCount = static_cast<int>((storedCount + mStep - 1) / Lanes >> groupBits);
        mValidCount = static_cast<int>((row.isPadding ? 0 : params.length) - mFirst);
        mRowOffset = row.offset;
        mOffset = row.offset + mHeadLength + mFirst * innerSize;
        mStride = mStep * innerSize;
        const uint32_t headIndex = mFirst / Lanes;
        const uint32_t tailIndex = mHeadLength + bodyLength + headIndex;
        mEdges[0] = {kPeels && row.isValid && headIndex < mHeadLength, headIndex, 0};
        mEdges[1] = {kPeels && row.isValid && tailIndex < params.storedLength, tailIndex, 0};
        load(params.input, [](float& element, float value) { element = value; });
        if (Rule::kHasResidual && params.residual != nullptr) {
            load(params.residual, [](float& element, float value) { element += value; });
        }
    }

    OPGEN_DEVICE float count() const {
        int result = 0;
        forEachPack([&](int k) { result += mParams.isPadded ? clamped(getValidCount(k), 0, Lanes) : Lanes; });
        return static_cast<float>(result + mEdges[0].isValid + mEdges[1].isValid);
    }

    OPGEN_DEVICE float reduce() {
        fillPadding(Rule::start());
        float result = Rule::start();
        forEachElement([&](float& element) { result = Rule::combine(result, element); });
        return result;
    }

    // Replaces the elements by their deviations from `centre`, and returns the sum of Rule::measure over them.
    OPGEN_DEVICE float computeDeviations(float centre) {
        forEachElement([&](float& element) { element = Rule::deviation(element, centre); });
        fillPadding(0);
        float total = 0;
        forEachElement([&](float& element) { total += Rule::measure(element); });
        return total;
    }

    OPGEN_DEVICE void storeSum() {
        if (Rule::kHasResidual && mParams.residual != nullptr) {
            store(mParams.sum);
        }
    }

    OPGEN_DEVICE void storeScaled(float scale) {
        if (Rule::kAffine && mParams.gain != nullptr) {
            const uint32_t shift = mHeadLength % kAffineShifts;
            const uint32_t first = shift * mParams.affinePitch + (mHeadLength - shift) + mFirst;
            forEachPack([&](int k) {
                const Floats gain = Floats::load(mParams.gain + first + k * mStep);
                const Floats bias = Floats::load(mParams.bias + first + k * mStep);
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) {
                    mValues[k][lane] = fmaf(mValues[k][lane] * scale, gain[lane], bias[lane]);
                }
            });
            forEachEdge([&](Edge& edge, int) {
                edge.value = fmaf(edge.value * scale, mParams.gain[edge.index], mParams.bias[edge.index]);
            });
        } else {
            forEachElement([&](float& element) { element *= scale; });
        }
        store(mParams.output);
    }

private:
    using T = typename Rule::Element;
    using Floats = Pack<float, Lanes>;
    static constexpr int kPacks = Count / Lanes;
    static constexpr bool kPeels = Alignment != RowAlignment::Aligned;

    struct Edge {
        bool isValid;
        uint32_t index;  // within the row
        float value;
    };

    OPGEN_DEVICE int getValidCount(int k) const {
        return mValidCount - k * static_cast<int>(mStep);
    }

    template <typename Element>
    OPGEN_DEVICE Element* getPackAddress(Element* tensor, int k) const {
        return Alignment == RowAlignment::Unaligned ? tensor + (mOffset + mStride * k)
                                                    : tensor + mOffset + static_cast<size_t>(mStride) * k;
    }

    // Scalars are processed four per bounds check. On an H100, one check per scalar was 29% slower in fp16.
    template <typename Visitor>
    OPGEN_DEVICE void forEachPack(Visitor visit) const {
        constexpr int kBatch = Lanes > 1 ? 1 : 4;
#pragma unroll
        for (int first = 0; first < kPacks; first += kBatch) {
            if (first + kBatch <= mPackCount) {
#pragma unroll
                for (int k = first; k < first + kBatch; ++k) {
                    visit(k);
                }
            } else if (first < mPackCount) {
#pragma unroll
                for (int k = 0; k < kBatch - 1; ++k) {
                    if (first + k < mPackCount) {
                        visit(first + k);
                    }
                }
            }
        }
    }

    template <typename Visitor>
    OPGEN_DEVICE void forEachEdge(Visitor visit) {
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            if (mEdges[side].isValid) {
                visit(mEdges[side], side);
            }
        }
    }

    template <typename Visitor>
    OPGEN_DEVICE void forEachElement(Visitor visit) {
        forEachPack([&](int k) {
#pragma unroll
            for (float& element : mValues[k].lane) {
                visit(element);
            }
        });
        forEachEdge([&](Edge& edge, int) { visit(edge.value); });
    }

    OPGEN_DEVICE void fillPadding(float value) {
        if (Alignment != RowAlignment::Unaligned && mParams.isPadded) {
#pragma unroll
            for (int k = 0; k < kPacks; ++k) {
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) {
                    mValues[k][lane] = lane < getValidCount(k) ? mValues[k][lane] : value;
                }
            }
        }
    }

    template <typename Consumer>
    OPGEN_DEVICE void load(const void* tensor, Consumer consume) {
        // A conditional load into a pack of 16-bit lanes costs permute instructions, so the destination is a word.
        using PackWord = Word<sizeof(T) * Lanes>;
        const T* elements = static_cast<const T*>(tensor);
        PackWord words[kPacks] = {};
        T edges[2] = {};
        forEachPack([&](int k) { words[k] = *reinterpret_cast<const PackWord*>(getPackAddress(elements, k)); });
        forEachEdge([&](Edge& edge, int side) { edges[side] = elements[mRowOffset + edge.index]; });
        forEachPack([&](int k) {
            const auto pack = bitCast<Pack<T, Lanes>>(words[k]);
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) {
                consume(mValues[k][lane], widen(pack[lane]));
            }
        });
        forEachEdge([&](Edge& edge, int side) { consume(edge.value, widen(edges[side])); });
    }

    OPGEN_DEVICE void store(void* tensor) {
        fillPadding(0);
        T* elements = static_cast<T*>(tensor);
        forEachPack([&](int k) { narrowed<T>(mValues[k]).store(getPackAddress(elements, k)); });
        forEachEdge([&](Edge& edge, int) { elements[mRowOffset + edge.index] = narrow<T>(edge.value); });
    }

    const NormaliseParams& mParams;
    uint32_t mStep;   // elements between consecutive packs
    uint32_t mFirst;  // index of the first element within the row, after its head
    int mPackCount;   // packs up to `storedLength` or the tail; may exceed kPacks
    int mValidCount;  // elements from mFirst to the padding
    uint32_t mHeadLength;
    uint32_t mRowOffset;
    uint32_t mOffset;
    uint32_t mStride;
    Floats mValues[kPacks] = {};
    Edge mEdges[2];
};

}  // namespace MNN::CUDA::inline opgen
