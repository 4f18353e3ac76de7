// Accesses and reductions whose data type or rule is selected at run time.
#pragma once

#include "kernel/ThreadGroup.cuh"
#include "kernel/elementwise/Program.cuh"
#include "kernel/reduction/ReductionParams.hpp"
#include "tables/Rules.cuh"

#if OPGEN_NVIDIA
// Lets a kernel address its parameters without a local copy. It needs CUDA 11.7 and sm_70.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700 && defined(__grid_constant__)
#define OPGEN_GRID_CONSTANT __grid_constant__
#endif
#endif
#ifndef OPGEN_GRID_CONSTANT
#define OPGEN_GRID_CONSTANT
#endif

namespace MNN::CUDA::inline opgen {

using FloatPack = Pack<float, kProgramLanes>;

OPGEN_DEVICE float loadElement(const void* data, ProgramType type, uint32_t offset) {
    float value = 0;
    visitStorageType(type, [&](auto element) { value = widen(static_cast<const decltype(element)*>(data)[offset]); });
    return value;
}

OPGEN_DEVICE void storeElement(void* data, ProgramType type, uint32_t offset, float value) {
    visitStorageType(type, [&](auto element) {
        using T = decltype(element);
        static_cast<T*>(data)[offset] = narrow<T>(value);
    });
}

// Drops the first pack, and appends `last`.
template <int Count>
OPGEN_DEVICE void shiftPacks(FloatPack (&packs)[Count], FloatPack last) {
#pragma unroll
    for (int k = 1; k < Count; ++k) {
        packs[k - 1] = packs[k];
    }
    packs[Count - 1] = last;
}

// One function object for all rules, since each instantiation of groupAllReduce has shared memory of its own.
template <bool IsNormalise>
struct RuleCombiner {
    uint32_t rule;

    OPGEN_DEVICE float operator()(float a, float b) const {
        const auto combine = [&](auto each) { a = each.combine(a, b); };
        if constexpr (IsNormalise) {
            visitNormaliseRule(rule, combine);
        } else {
            visitReduceRule(rule, combine);
        }
        return a;
    }
};

}  // namespace MNN::CUDA::inline opgen
