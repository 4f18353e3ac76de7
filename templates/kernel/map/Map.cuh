// Elementwise kernels. A cursor represents one thread's output elements. An op loads every input through it and then
// stores its formula's result, so that all loads are issued before the first use.
#pragma once

#include "kernel/Device.cuh"
#include "kernel/map/MapParams.hpp"

namespace MNN::CUDA::inline opgen {

// The column of one output element, and the offset of its operand in each input.
template <int InputCount>
struct MapCoord {
    uint32_t column;
    uint32_t offset[InputCount];
};

// Converts flat output indices to coordinates. Padding columns read the operands of `lastColumn`.
template <int InputCount, int Count>
OPGEN_DEVICE void computeCoords(const MapParams& params, uint32_t (&index)[Count], uint32_t lastColumn,
                                MapCoord<InputCount> (&coords)[Count]) {
#pragma unroll
    for (int k = 0; k < Count; ++k) {
        coords[k].column = divmod(index[k], params.axes[0].size);
#pragma unroll
        for (int input = 0; input < InputCount; ++input) {
            coords[k].offset[input] = atMost(coords[k].column, lastColumn) * params.axes[0].stride[input];
        }
    }
#pragma unroll 1
    for (int axis = 1; axis < params.rank; ++axis) {
#pragma unroll
        for (int k = 0; k < Count; ++k) {
            const uint32_t coordinate = divmod(index[k], params.axes[axis].size);
#pragma unroll
            for (int input = 0; input < InputCount; ++input) {
                coords[k].offset[input] += coordinate * params.axes[axis].stride[input];
            }
        }
    }
}

// Returns the index of a thread's k-th pack. Threads past `end` reload the last pack and store nothing.
template <int Lanes>
OPGEN_DEVICE uint32_t getPackStart(uint32_t first, int k, uint32_t end) {
    return atMost(first + k * kBlockSize * Lanes, end - Lanes);
}

template <typename T, int Lanes, typename Formula>
OPGEN_DEVICE Pack<T, Lanes> evaluatePack(Formula formula, int k) {
    Pack<T, Lanes> result;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        result.lane[lane] = narrow<T>(formula(k, lane));
    }
    return result;
}

template <typename T, int Lanes>
OPGEN_DEVICE void storePack(const MapParams& params, const Pack<T, Lanes>& pack, uint32_t start, uint32_t end) {
    if (start < end) {
        pack.store(static_cast<T*>(params.output) + start);
    }
}

template <typename T, int Lanes, int Packs>
struct LoadedPacks {
    Pack<T, Lanes> pack[Packs];

    OPGEN_DEVICE Wide<T> operator()(int k, int lane) const {
        return widen(pack[k].lane[lane]);
    }
};

// For inputs that all have the output's shape and layout.
template <int, int Lanes, int Packs>
class FlatCursor {
public:
    OPGEN_DEVICE FlatCursor(const MapParams& params, uint32_t first, uint32_t end)
        : mParams(params), mFirst(first), mEnd(end) {}

    OPGEN_DEVICE int inputCount() const {
        return mParams.inputCount;
    }

    template <typename T>
    OPGEN_DEVICE LoadedPacks<T, Lanes, Packs> load(int input) const {
        LoadedPacks<T, Lanes, Packs> values{};
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            if (input < 2 || mParams.sameLayoutMask >> input & 1) {  // inputs after the second are optional
                values.pack[k] = Pack<T, Lanes>::load(static_cast<const T*>(mParams.inputs[input]) +
                                                      getPackStart<Lanes>(mFirst, k, mEnd));
            }
        }
        return values;
    }

    template <typename T, typename Formula>
    OPGEN_DEVICE void store(Formula formula) const {
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            Pack<T, Lanes> result = evaluatePack<T, Lanes>(formula, k);
            if (mParams.validColumns < mParams.count) {
                uint32_t index = getPackStart<Lanes>(mFirst, k, mEnd);
                clearPadding(result, divmod(index, mParams.axes[0].size), mParams.validColumns);
            }
            storePack(mParams, result, mFirst + k * kBlockSize * Lanes, mEnd);
        }
    }

private:
    const MapParams& mParams;
    uint32_t mFirst;
    uint32_t mEnd;
};

// For packs that never cross a row boundary, so that each input supplies a pack or one broadcast value.
template <int InputCount, int Lanes, int Packs>
class RowCursor {
public:
    template <typename T>
    struct Values {
        Pack<T, Lanes> pack[Packs];
        T scalar[Packs];
        bool isBroadcast;

        OPGEN_DEVICE Wide<T> operator()(int k, int lane) const {
            return widen(isBroadcast ? scalar[k] : pack[k].lane[lane]);
        }
    };

    OPGEN_DEVICE RowCursor(const MapParams& params, uint32_t first, uint32_t end)
        : mParams(params), mFirst(first), mEnd(end) {
        uint32_t index[Packs];
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            index[k] = getPackStart<Lanes>(first, k, end);
        }
        computeCoords(params, index, (params.validColumns - 1) / Lanes * Lanes, mCoords);
    }

    OPGEN_DEVICE int inputCount() const {
        return mParams.inputCount;
    }

    template <typename T>
    OPGEN_DEVICE Values<T> load(int input) const {
        const T* data = static_cast<const T*>(mParams.inputs[input]);
        Values<T> values{};
        values.isBroadcast = Lanes == 1 || mParams.axes[0].stride[input] == 0;
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            if (values.isBroadcast) {
                values.scalar[k] = data[mCoords[k].offset[input]];
            } else {
                values.pack[k] = Pack<T, Lanes>::load(data + mCoords[k].offset[input]);
            }
        }
        return values;
    }

    template <typename T, typename Formula>
    OPGEN_DEVICE void store(Formula formula) const {
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            Pack<T, Lanes> result = evaluatePack<T, Lanes>(formula, k);
            clearPadding(result, mCoords[k].column, mParams.validColumns);
            storePack(mParams, result, mFirst + k * kBlockSize * Lanes, mEnd);
        }
    }

private:
    const MapParams& mParams;
    uint32_t mFirst;
    uint32_t mEnd;
    MapCoord<InputCount> mCoords[Packs];
};

// For rows of at least `Lanes` elements, so that a pack spans at most two rows. The output, and inputs with its layout,
// use vector accesses; the other inputs are gathered.
template <int InputCount, int Lanes, int Packs>
class UnalignedCursor {
public:
    OPGEN_DEVICE UnalignedCursor(const MapParams& params, uint32_t first, uint32_t end)
        : mParams(params), mFirst(first), mEnd(end) {
        uint32_t index[2 * Packs];
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            index[2 * k] = getPackStart<Lanes>(first, k, end);
            index[2 * k + 1] = index[2 * k] + Lanes - 1;
        }
        computeCoords(params, index, params.validColumns, mEndCoords);
    }

    template <typename T>
    OPGEN_DEVICE LoadedPacks<T, Lanes, Packs> load(int input) const {
        const T* data = static_cast<const T*>(mParams.inputs[input]);
        const uint32_t stride = mParams.axes[0].stride[input];
        LoadedPacks<T, Lanes, Packs> values;
        if (mParams.sameLayoutMask >> input & 1) {
#pragma unroll
            for (int k = 0; k < Packs; ++k) {
                values.pack[k] = Pack<T, Lanes>::load(data + getPackStart<Lanes>(mFirst, k, mEnd));
            }
            return values;
        }
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            const uint32_t firstRowLanes = mParams.validColumns - mEndCoords[2 * k].column;
            const uint32_t firstOffset = mEndCoords[2 * k].offset[input];
            const uint32_t lastOffset = mEndCoords[2 * k + 1].offset[input] - (Lanes - 1) * stride;
#pragma unroll
            for (uint32_t lane = 0; lane < Lanes; ++lane) {
                values.pack[k].lane[lane] = data[(lane < firstRowLanes ? firstOffset : lastOffset) + lane * stride];
            }
        }
        return values;
    }

    template <typename T, typename Formula>
    OPGEN_DEVICE void store(Formula formula) const {
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            storePack(mParams, evaluatePack<T, Lanes>(formula, k), mFirst + k * kBlockSize * Lanes, mEnd);
        }
    }

private:
    const MapParams& mParams;
    uint32_t mFirst;
    uint32_t mEnd;
    MapCoord<InputCount> mEndCoords[2 * Packs];  // each pack's first and last lane
};

// For ops whose inputs are all scalars, and whose formula takes the element's index.
template <int, int Lanes, int Packs>
class SequenceCursor {
public:
    template <typename T>
    struct Values {
        Wide<T> value;

        OPGEN_DEVICE Wide<T> operator()(int, int) const {
            return value;
        }
    };

    OPGEN_DEVICE SequenceCursor(const MapParams& params, uint32_t first, uint32_t end)
        : mParams(params), mFirst(first), mEnd(end) {}

    template <typename T>
    OPGEN_DEVICE Values<T> load(int input) const {
        return {widen(*static_cast<const T*>(mParams.inputs[input]))};
    }

    // Packs start at multiples of Lanes. Using | for + lets the compiler share index arithmetic between lanes.
    OPGEN_DEVICE uint32_t index(int k, int lane) const {
        return (mFirst + k * kBlockSize * Lanes) | lane;
    }

    template <typename T, typename Formula>
    OPGEN_DEVICE void store(Formula formula) const {
#pragma unroll
        for (int k = 0; k < Packs; ++k) {
            storePack(mParams, evaluatePack<T, Lanes>(formula, k), index(k, 0), mEnd);
        }
    }

private:
    const MapParams& mParams;
    uint32_t mFirst;
    uint32_t mEnd;
};

// Runs `op` on full packs, and in the last block on the tail elements.
template <template <int, int, int> class Body, template <int, int, int> class Tail, int Lanes, int Packs, typename Op>
OPGEN_DEVICE void mapPacks(const MapParams& params, const Op& op) {
    if (Lanes == 1 || blockIdx.x < params.packBlocks) {
        const uint32_t first = (blockIdx.x * Packs * kBlockSize + threadIdx.x) * Lanes;
        op(Body<Op::kInputCount, Lanes, Packs>(params, first, params.tailStart));
    } else {
        op(Tail<Op::kInputCount, 1, 1>(params, params.tailStart + threadIdx.x, params.count));
    }
}

template <typename Op>
OPGEN_DEVICE void mapFlat(const MapParams& params, const Op& op) {
    mapPacks<FlatCursor, FlatCursor, Op::kLanes, Op::kInputCount == 1 ? kUnaryPacks : kMapPacks>(params, op);
}

template <typename Op>
OPGEN_DEVICE void mapVector(const MapParams& params, const Op& op) {
    mapPacks<RowCursor, RowCursor, Op::kLanes, kMapPacks>(params, op);
}

template <typename Op>
OPGEN_DEVICE void mapUnaligned(const MapParams& params, const Op& op) {
    mapPacks<UnalignedCursor, RowCursor, Op::kLanes, kUnalignedPacks>(params, op);
}

template <typename Op>
OPGEN_DEVICE void mapScalar(const MapParams& params, const Op& op) {
    mapPacks<RowCursor, RowCursor, 1, kMapScalars>(params, op);
}

template <typename Op>
OPGEN_DEVICE void mapSequence(const MapParams& params, const Op& op) {
    mapPacks<SequenceCursor, SequenceCursor, Op::kLanes, kSequencePacks>(params, op);
}

}  // namespace MNN::CUDA::inline opgen
