// Shorthands for the unit tests.
#pragma once

#include <doctest/doctest.h>

#include <ostream>

#include "plan/Plan.hpp"

using namespace MNN::CUDA;

// An H100 with and without its tensor cores.
constexpr DeviceLimits kTensorCoreDevice = {132, 227 << 10};
constexpr DeviceLimits kSimtDevice = {132};

inline TensorType makeDense(Ints shape, DataType dtype = DataType::Float32) {
    return {dtype, Layout::Dense, std::move(shape)};
}

inline TensorType makePacked(Ints shape, DataType dtype = DataType::Float32) {
    return {dtype, Layout::Packed, std::move(shape)};
}

// Separated by spaces.
inline std::string listKernels(const std::vector<Launch>& launches) {
    std::string names;
    for (const Launch& launch : launches) {
        names += (names.empty() ? "" : " ") + launch.kernel;
    }
    return names;
}

template <typename Params>
Params getParams(const Launch& launch) {
    REQUIRE(launch.params.size() == sizeof(Params));
    Params params;
    std::memcpy(&params, launch.params.data(), sizeof(Params));
    return params;
}

// Returns the buffer that is bound to the pointer at `offset` in the parameters, or kNoBuffer.
inline BufferId getBoundBuffer(const Launch& launch, size_t offset) {
    for (const Launch::Binding& binding : launch.bindings) {
        if (binding.offset == offset) {
            return binding.buffer;
        }
    }
    return kNoBuffer;
}
