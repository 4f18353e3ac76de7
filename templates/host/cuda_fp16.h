// IEEE half precision as a storage-only type, with software conversions.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

struct __half {
    uint16_t bits;
};

inline float __half2float(__half value) {
    const uint32_t magnitude = value.bits & 0x7fffu;
    // The exponent biases differ by 112, so the shifted bits of a finite half need a factor of 2^112.
    const uint32_t bits = magnitude << 13 | (magnitude >= 0x7c00u ? 0x7f800000u : 0u);
    float result;
    std::memcpy(&result, &bits, sizeof(result));
    result *= 0x1p112f;
    return value.bits & 0x8000u ? -result : result;
}

inline __half __float2half_rn(float value) {
    const uint16_t sign = std::signbit(value) ? 0x8000u : 0u;
    const float magnitude = std::fabs(value);
    if (!(magnitude < 65520.0f)) {
        return {static_cast<uint16_t>(sign | (std::isnan(value) ? 0x7e00u : 0x7c00u))};
    }
    if (magnitude < 0x1p-14f) {
        return {static_cast<uint16_t>(sign | static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24f)))};
    }
    uint32_t bits;
    std::memcpy(&bits, &magnitude, sizeof(bits));
    bits += 0xfffu + (bits >> 13 & 1u) - (112u << 23);
    return {static_cast<uint16_t>(sign | bits >> 13)};
}
