// Functions that a definition's formulas may call, in addition to the C math library.
#pragma once

#include <cfloat>

#include "kernel/Device.cuh"

namespace MNN::CUDA::inline opgen {

// Makes integer arithmetic wrap around on overflow, as in wrap(a) + b. A float is returned unchanged.
OPGEN_DEVICE uint32_t wrap(int32_t value) {
    return static_cast<uint32_t>(value);
}

OPGEN_DEVICE float wrap(float value) {
    return value;
}

// Unlike fmaxf and fminf, these propagate a NaN in either operand.
template <typename T>
OPGEN_DEVICE T maximum(T a, T b) {
    return a > b || a != a ? a : b;
}

template <typename T>
OPGEN_DEVICE T minimum(T a, T b) {
    return a < b || a != a ? a : b;
}

OPGEN_DEVICE float sigmoid(float x) {
    return 1.0f / (1.0f + __expf(-x));
}

// Truncating division. a / 0 is 0, and INT32_MIN / -1 wraps around.
OPGEN_DEVICE int32_t quotient(int32_t a, int32_t b) {
    return b == 0 ? 0 : b == -1 ? static_cast<int32_t>(0u - wrap(a)) : a / b;
}

// The result has the sign of `a`.
OPGEN_DEVICE int32_t truncatedMod(int32_t a, int32_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

OPGEN_DEVICE float truncatedMod(float a, float b) {
    return fmodf(a, b);
}

// The result has the sign of `b`.
template <typename T>
OPGEN_DEVICE T flooredMod(T a, T b) {
    const T remainder = truncatedMod(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

OPGEN_DEVICE int32_t flooredQuotient(int32_t a, int32_t b) {
    return quotient(a, b) - (truncatedMod(a, b) != 0 && (a < 0) != (b < 0));
}

// a / b may round up to an integer above the exact quotient. The sign of the remainder detects that.
OPGEN_DEVICE float flooredQuotient(float a, float b) {
    const float floored = floorf(a / b);
    const float remainder = fmaf(-floored, b, a);
    return isfinite(remainder) && remainder != 0 && (remainder < 0) != (b < 0) ? floored - 1 : floored;
}

// Wraps around on overflow. For a negative `exponent`, the exact result is truncated towards zero.
OPGEN_DEVICE int32_t power(int32_t base, int32_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    uint32_t result = 1;
    for (uint32_t factor = wrap(base), bits = wrap(exponent); bits != 0; bits >>= 1, factor *= factor) {
        result *= bits & 1 ? factor : 1;
    }
    return static_cast<int32_t>(result);
}

// T is the result's storage type. For 16-bit types, __logf is accurate enough if `base` is normal and |exponent| <= 64.
template <typename T>
OPGEN_DEVICE float realPower(float base, float exponent) {
    if (sizeof(T) > 2 || !(fabsf(exponent) <= 64 && fabsf(base) >= FLT_MIN && fabsf(base) <= FLT_MAX)) {
        return powf(base, exponent);
    }
    const float result = __expf(exponent * __logf(fabsf(base)));
    const int truncated = static_cast<int>(exponent);
    return base > 0 ? result : static_cast<float>(truncated) != exponent ? NAN : truncated % 2 != 0 ? -result : result;
}

// Truncates, and saturates to the int32 range. NaN converts to 0.
OPGEN_DEVICE int32_t toInteger(float value) {
    return value != value ? 0 : value >= 0x1p31f ? INT32_MAX : static_cast<int32_t>(fmaxf(value, -0x1p31f));
}

OPGEN_DEVICE int32_t toInteger(int32_t value) {
    return value;
}

// count * step + base, modulo 2^32.
OPGEN_DEVICE int32_t mulAdd(uint32_t count, int32_t step, int32_t base) {
    return static_cast<int32_t>(count * static_cast<uint32_t>(step) + static_cast<uint32_t>(base));
}

// A rounded result and its rounding error (TwoSum and TwoProduct below). Some targets have no fp64.
struct TwoFloats {
    float value;
    float error;
};

OPGEN_DEVICE TwoFloats exactSum(float a, float b) {
    const float sum = a + b;
    const float roundedB = sum - a;
    return {sum, (a - (sum - roundedB)) + (b - roundedB)};
}

OPGEN_DEVICE TwoFloats exactProduct(float a, float b) {
    const float product = fmaf(a, b, 0.0f);  // a * b could be contracted into a later addition
    return {product, fmaf(a, b, -product)};
}

// count * step + base with one rounding. fp32 is exact for integers up to 2^24, so a larger `count` is split.
OPGEN_DEVICE float mulAdd(uint32_t count, float step, float base) {
    // Hoisted above the branch, so that calls with consecutive counts share these subexpressions.
    const uint32_t high = count & ~0xffu;
    const TwoFloats highProduct = exactProduct(static_cast<float>(high), step);
    const TwoFloats partial = exactSum(highProduct.value, base);
    const float highError = highProduct.error + partial.error;
    if (high < 1u << 24) {
        return fmaf(static_cast<float>(count), step, base);
    }
    const TwoFloats lowProduct = exactProduct(static_cast<float>(count & 0xffu), step);
    const TwoFloats total = exactSum(partial.value, lowProduct.value);
    const float error = highError + (lowProduct.error + total.error);
    return error != error ? total.value : total.value + error;  // an overflow makes the error NaN
}

}  // namespace MNN::CUDA::inline opgen
