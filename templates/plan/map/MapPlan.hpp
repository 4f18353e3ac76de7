// Plans an elementwise op: coalesces axes, and selects the kernel variant from the inputs' strides.
#pragma once

#include "kernel/map/MapParams.hpp"
#include "plan/Expression.hpp"

namespace MNN::CUDA::inline opgen {

// Computes the shape to which all `inputs` broadcast, by NumPy's rule.
Status getBroadcastShape(const std::vector<TensorType>& inputs, Ints& shape);

Status requireScalar(const char* name, const TensorType& operand);

// Computes the shape [length], or [0] if `length` is negative.
Status getVectorShape(double length, Ints& shape);

enum class MapKind {
    Broadcast,
    SameLayout,  // inputs have the output's shape and layout, so only the flat kernel exists
    Sequence,    // inputs are scalars, and the formula takes the element's index
};

struct MapRequest : KernelRequest {
    MapKind kind;
    std::vector<std::vector<float>> channels;  // extra inputs, each with one value per channel or a single value
    FusionRole role;
    bool isVariadic = false;
    size_t attributeBytes = 0;  // at the start of the op's parameters

    void addChannels(const std::vector<float>& values, float fallback) {
        channels.push_back(values.empty() ? std::vector{fallback} : values);
    }
};

// `params` is a member of `opParams`, whose attributes the caller sets.
Status planMap(const Problem& problem, const MapRequest& request, ParamsView opParams, MapParams& params, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
