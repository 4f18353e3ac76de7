// An op's effect on the dynamic range of its inputs, which decides where a 16-bit precision mode computes in fp32.
// The generator derives it from the op's formulas.
#pragma once

namespace MNN::CUDA::inline opgen {

// A set of these flags. An op with none has a bounded result, or ends a promoted path for its cost.
using RangeEffects = unsigned;

struct RangeEffect {
    enum : RangeEffects {
        kExpands = 1 << 0,    // grows faster than an input, as a square or an exponential does
        kPreserves = 1 << 1,  // has the magnitude of an input, or of its reciprocal
        kLogarithm = 1 << 2,
        kRoot = 1 << 3,
        kProduct = 1 << 4,   // of its inputs, and so a square if they are the same tensor
        kQuotient = 1 << 5,  // divides by an input
        kPower = 1 << 6,     // of its first input, with the second as the exponent
        kPeriodic = 1 << 7,
        kNormalised = 1 << 8,  // is at most 1, and so can only underflow
        kContraction = 1 << 9,
    };
};

}  // namespace MNN::CUDA::inline opgen
