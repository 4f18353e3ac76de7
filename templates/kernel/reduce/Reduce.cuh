// Reduction kernels. A reducer defines a State, and start (the identity), step, combine and finish functions over it.
// The combination order depends only on the shape and the device, so results are bitwise reproducible.
#pragma once

#include "kernel/ThreadGroup.cuh"
#include "kernel/reduce/ReduceParams.hpp"

namespace MNN::CUDA::inline opgen {

// Reduces values with Rule::combine.
template <typename In, typename Out, typename Rule>
struct ValueReducer : Rule {
    using Input = In;
    using Output = Out;
    using State = Wide<In>;

    OPGEN_DEVICE static State step(State state, Wide<In> value, uint32_t) {
        return Rule::combine(state, Rule::element(value));
    }

    OPGEN_DEVICE static State unfold(State state, uint32_t, uint32_t) {
        return state;
    }
};

// Finds the index of the best value according to Rule::prefer. Ties go to the lower index.
template <typename In, typename Rule>
struct ArgReducer {
    using Input = In;
    using Output = int32_t;

    struct State {
        Wide<In> value;
        uint32_t index;
    };

    // If no value is preferred to the identity, all values tie and the result is index 0.
    OPGEN_DEVICE static State start() {
        return {Rule::start(), 0};
    }

    // Each thread visits its values in ascending index order.
    OPGEN_DEVICE static State step(State state, Wide<In> value, uint32_t index) {
        return Rule::prefer(value, state.value) ? State{value, index} : state;
    }

    OPGEN_DEVICE static State combine(State a, State b) {
        return Rule::prefer(b.value, a.value) || (!Rule::prefer(a.value, b.value) && b.index < a.index) ? b : a;
    }

    // Converts the index of a super-row to that of its row, where super-row 0 gives `firstRow`.
    OPGEN_DEVICE static State unfold(State state, uint32_t foldBits, uint32_t firstRow) {
        return {state.value, (state.index << foldBits) + firstRow};
    }

    OPGEN_DEVICE static int32_t finish(State state, uint32_t) {
        return static_cast<int32_t>(state.index);
    }
};

template <typename Reducer>
OPGEN_DEVICE auto computeResult(const ReduceParams& params, const typename Reducer::State& state, uint32_t index) {
    static_assert(sizeof(state) <= kReduceStateBytes);
    const bool isPadding = params.validColumns < params.innerSize && index % params.innerSize >= params.validColumns;
    return narrow<typename Reducer::Output>(isPadding ? 0 : Reducer::finish(state, params.length));
}

// Stores `Lanes` adjacent outputs from index `first`, or their partial results for `chunk`.
template <typename Reducer, int Lanes>
OPGEN_DEVICE void storeResults(const ReduceParams& params, const typename Reducer::State* states, uint32_t first,
                               uint32_t chunk) {
    using Output = typename Reducer::Output;
    auto* partials = static_cast<typename Reducer::State*>(params.partials);
    Pack<Output, Lanes> results;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        results.lane[lane] = computeResult<Reducer>(params, states[lane], first + lane);
        if (partials != nullptr) {
            partials[(first + lane) * params.chunks.value + chunk] = states[lane];
        }
    }
    if (partials == nullptr) {
        results.store(static_cast<Output*>(params.output) + first);
    }
}

// For innerSize == 1. A thread group reads its chunk of a row as vectors, and the unaligned ends as scalars.
template <typename Reducer>
OPGEN_DEVICE void reduceRows(const ReduceParams& params) {
    using Input = typename Reducer::Input;
    constexpr uint32_t kLanes = kVectorLanes<Input>;
    const Input* input = static_cast<const Input*>(params.input);
    const uint32_t groupSize = 1u << params.groupBits;
    const uint32_t threadRank = threadIdx.x & (groupSize - 1);
    uint32_t block = blockIdx.x;
    const uint32_t chunk = divmod(block, params.chunks);
    const uint32_t row = block * (kBlockSize >> params.groupBits) + (threadIdx.x >> params.groupBits);

    auto state = Reducer::start();
    if (row < params.itemCount) {
        const uint32_t rowStart = row * params.length;
        const uint32_t begin = (rowStart + kLanes - 1) / kLanes * kLanes + chunk * params.chunkLength;
        const uint32_t end = atMost(begin + params.chunkLength, (rowStart + params.length) / kLanes * kLanes);
        for (uint32_t first = begin + threadRank * kLanes; first < end; first += kReduceVectors * groupSize * kLanes) {
            Pack<Input, kLanes> packs[kReduceVectors];
#pragma unroll
            for (int k = 0; k < kReduceVectors; ++k) {
                packs[k] = Pack<Input, kLanes>::load(input + atMost(first + k * groupSize * kLanes, end - kLanes));
            }
#pragma unroll
            for (int k = 0; k < kReduceVectors; ++k) {
                const uint32_t index = first + k * groupSize * kLanes;
                auto next = state;
#pragma unroll
                for (uint32_t lane = 0; lane < kLanes; ++lane) {
                    next = Reducer::step(next, widen(packs[k].lane[lane]), index + lane - rowStart);
                }
                state = index < end ? next : state;
            }
        }
        // The head and the tail are read last, when the vectors of this row and the adjacent ones have cached them.
        const uint32_t headLength = atMost((0 - rowStart) % kLanes, params.length);
        const uint32_t bodyLength = (params.length - headLength) / kLanes * kLanes;
        if (chunk == 0 && threadRank < params.length - bodyLength) {
            auto edges = Reducer::start();
#pragma unroll 1
            for (uint32_t edge = threadRank; edge < params.length - bodyLength; edge += groupSize) {
                const uint32_t index = edge < headLength ? edge : edge + bodyLength;
                edges = Reducer::step(edges, widen(input[rowStart + index]), index);
            }
            state = Reducer::combine(state, edges);
        }
    }
    state = groupAllReduce(state, params.groupBits, 0, Combining<Reducer>());
    if (threadRank == 0 && row < params.itemCount) {
        storeResults<Reducer, 1>(params, &state, row, chunk);
    }
}

// The super-rows that are wholly within input[outer].
struct SuperRows {
    uint32_t first;  // within the tensor
    uint32_t count;

    OPGEN_DEVICE SuperRows(uint32_t outer, uint32_t length, uint32_t foldBits)
        : first((outer * length + (1u << foldBits) - 1) >> foldBits),
          count(((outer + 1) * length >> foldBits) - first) {}
};

// For innerSize > 1. Adjacent threads reduce adjacent outputs, so the threads of a group are `groupsPerBlock` apart.
template <typename Reducer, int Lanes, int Loads>
OPGEN_DEVICE void reduceStrided(const ReduceParams& params) {
    using Input = typename Reducer::Input;
    using State = typename Reducer::State;
    __shared__ State shared[Lanes][kBlockSize / 2];

    const uint32_t groupSize = 1u << params.groupBits;
    const uint32_t groupsPerBlock = kBlockSize >> params.groupBits;
    const uint32_t threadRank = threadIdx.x * groupSize / kBlockSize;
    uint32_t block = blockIdx.x;
    const uint32_t chunk = divmod(block, params.chunks);
    const uint32_t item = block * groupsPerBlock + (threadIdx.x & (groupsPerBlock - 1));
    uint32_t outer = atMost(item, params.itemCount - 1);
    const uint32_t column = divmod(outer, params.innerItems) * Lanes;
    const SuperRows rows(outer, params.length, Lanes > 1 ? params.foldBits : 0);
    const Input* input = static_cast<const Input*>(params.input) + (rows.first * params.innerSize + column);

    State states[Lanes];
#pragma unroll
    for (State& state : states) {
        state = Reducer::start();
    }
    const uint32_t end = atMost((chunk + 1) * params.chunkLength, rows.count);
    for (uint32_t first = chunk * params.chunkLength + threadRank; first < end; first += Loads * groupSize) {
        Pack<Input, Lanes> packs[Loads];
#pragma unroll
        for (int k = 0; k < Loads; ++k) {
            packs[k] = Pack<Input, Lanes>::load(input + atMost(first + k * groupSize, end - 1) * params.innerSize);
        }
#pragma unroll
        for (int k = 0; k < Loads; ++k) {
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) {
                const State next = Reducer::step(states[lane], widen(packs[k].lane[lane]), first + k * groupSize);
                states[lane] = first + k * groupSize < end ? next : states[lane];
            }
        }
    }

    for (uint32_t stride = kBlockSize / 2; stride >= groupsPerBlock; stride /= 2) {
        if (threadIdx.x >= stride && threadIdx.x < 2 * stride) {
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) {
                shared[lane][threadIdx.x - stride] = states[lane];
            }
        }
        __syncthreads();
        if (threadIdx.x < stride) {
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) {
                states[lane] = Reducer::combine(states[lane], shared[lane][threadIdx.x]);
            }
        }
        __syncthreads();
    }
    if (threadRank == 0 && item < params.itemCount) {
        storeResults<Reducer, Lanes>(params, states, item * Lanes, chunk);
    }
}

template <typename Reducer>
OPGEN_DEVICE void reducePacks(const ReduceParams& params) {
    reduceStrided<Reducer, kVectorLanes<typename Reducer::Input>, kReduceVectors>(params);
}

template <typename Reducer>
OPGEN_DEVICE void reduceColumns(const ReduceParams& params) {
    reduceStrided<Reducer, 1, kReduceScalars>(params);
}

// The second pass of a split or folded reduction: combines each output's partial results.
template <typename Reducer>
OPGEN_DEVICE void reducePartials(const ReduceParams& params) {
    using Output = typename Reducer::Output;
    const uint32_t groupSize = 1u << params.groupBits;
    const uint32_t threadRank = threadIdx.x & (groupSize - 1);
    const uint32_t item = blockIdx.x * (kBlockSize >> params.groupBits) + (threadIdx.x >> params.groupBits);
    const auto* partials = static_cast<const typename Reducer::State*>(params.partials);
    auto state = Reducer::start();
    if (item < params.itemCount) {
        uint32_t outer = item;
        const uint32_t column = divmod(outer, params.innerItems);
        const SuperRows rows(outer, params.length, params.foldBits);
        const uint32_t headLength = (rows.first << params.foldBits) - outer * params.length;
        const uint32_t bodyLength = rows.count << params.foldBits;
        const auto* input = static_cast<const typename Reducer::Input*>(params.input);
#pragma unroll 1
        for (uint32_t edge = threadRank; edge < params.length - bodyLength; edge += groupSize) {
            const uint32_t row = edge < headLength ? edge : edge + bodyLength;
            state = Reducer::step(state, widen(input[(outer * params.length + row) * params.innerSize + column]), row);
        }
#pragma unroll 2
        for (uint32_t index = threadRank; index < params.chunks.value << params.foldBits; index += groupSize) {
            uint32_t row = index;
            const uint32_t chunk = divmod(row, params.chunks);
            const uint32_t foldedItem = ((outer << params.foldBits) + row) * params.innerSize + column;
            const auto partial = partials[foldedItem * params.chunks.value + chunk];
            state = Reducer::combine(state, Reducer::unfold(partial, params.foldBits, headLength + row));
        }
    }
    state = groupAllReduce(state, params.groupBits, 0, Combining<Reducer>());
    if (threadRank == 0 && item < params.itemCount) {
        static_cast<Output*>(params.output)[item] = computeResult<Reducer>(params, state, item);
    }
}

}  // namespace MNN::CUDA::inline opgen
