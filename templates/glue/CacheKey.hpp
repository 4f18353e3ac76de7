// Serialises the inputs of a planner, or of the passes, into the key of a ResizeCache.
#pragma once

#include <string_view>

#include "plan/Command.hpp"
#include "plan/copy/RegionPlan.hpp"

namespace MNN::CUDA::inline opgen {

// A struct is decomposed by a structured binding, which stops compiling when the struct gains a member.
class CacheKey {
public:
    template <typename... Values>
    void append(const Values&... values) {
        (appendValue(values), ...);
    }

    const std::string& bytes() const {
        return mBytes;
    }

private:
    template <typename T>
    static constexpr bool kIsScalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

    template <typename T>
    void appendElements(const T* values, size_t count) {
        if constexpr (kIsScalar<T>) {
            mBytes.append(reinterpret_cast<const char*>(values), count * sizeof(T));
        } else {
            std::for_each(values, values + count, [&](const T& value) { appendValue(value); });
        }
    }

    template <typename T, typename = std::enable_if_t<kIsScalar<T>>>
    void appendValue(T value) {
        appendElements(&value, 1);
    }

    template <typename T>
    void appendValue(const std::vector<T>& values) {
        appendValue(static_cast<uint32_t>(values.size()));
        appendElements(values.data(), values.size());
    }

    void appendValue(const int64_t (&values)[3]) {
        appendElements(values, 3);
    }

    void appendValue(std::string_view text) {
        appendValue(static_cast<uint32_t>(text.size()));
        mBytes += text;
    }

    void appendValue(const TensorType& type) {
        const auto& [dtype, layout, shape, isConstant] = type;
        append(dtype, layout, shape, isConstant);
    }

    void appendValue(const DeviceLimits& device) {
        const auto& [multiprocessorCount, tensorCoreSharedBytes, allowTf32, forcedTile] = device;
        append(multiprocessorCount, tensorCoreSharedBytes, allowTf32, forcedTile);
    }

    void appendValue(const Problem& problem) {
        const auto& [inputs, outputs, device] = problem;
        append(inputs, outputs, device);
    }

    void appendValue(const CopyRegion& region) {
        const auto& [input, source, target, size] = region;
        append(input, source.offset, source.stride, target.offset, target.stride, size);
    }

    void appendValue(const LoopView& view) {
        const auto& [buffer, offset, stride, step, indices] = view;
        append(buffer, offset, stride, step, indices);
    }

    void appendValue(const LoopCommand& command) {
        const auto& [size, views, operation, fuse] = command;
        append(size, views, operation, fuse);
    }

    std::string mBytes;
};

}  // namespace MNN::CUDA::inline opgen
