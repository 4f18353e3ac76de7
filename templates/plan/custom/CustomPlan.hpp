// Plans a custom op: binds its tensors and scratch arrays, and launches its kernels in order.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "kernel/copy/CopyParams.hpp"
#include "kernel/custom/CustomParams.hpp"
#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

// Returns the product of the extents of axes [begin, end).
int64_t extentsOf(const CustomTensor& tensor, int64_t begin, int64_t end = kMaxRank);

void setTensorParams(const Problem& problem, CustomParams& params);

std::string formatNumber(double number);

// Fails if converting `value` to Integer would lose a fraction or overflow. An unsigned value of Integer's
// width, such as a bit mask, keeps its bits.
template <typename Integer, typename Value>
Status requireInteger(Value value, const char* label) {
    if constexpr (std::is_floating_point_v<Value> || sizeof(Value) > sizeof(Integer)) {
        const double number = static_cast<double>(value);
        const double lowest = static_cast<double>(std::numeric_limits<Integer>::min());
        if (std::trunc(number) != number || number < lowest || number >= -lowest) {
            return {label + (" is " + formatNumber(number)) + ", which int" + std::to_string(8 * sizeof(Integer)) +
                    " cannot hold; round it explicitly, or write {type: float, value: ...}"};
        }
    }
    return {};
}

// A kernel's `name` is its variant.
struct CustomRequest : KernelRequest {
    struct Kernel {
        const char* name;
        int64_t blocks;
    };

    bool packed = false;            // applies to the first input and the output; other tensors are passed as dense
    std::vector<bool> isInputRead;  // per input: whether any kernel reads it
    Ints scratchLengths;            // in int32 elements
    std::vector<Kernel> kernels;
    bool hasCompute = false;  // a final `compute` kernel writes every output element
    Ints extents;             // of the coordinates of `compute`
};

// `params` is a member of `opParams`. The caller sets the other members, and calls setTensorParams.
Status planCustom(const Problem& problem, const CustomRequest& request, ParamsView opParams, CustomParams& params,
                  Plan& plan);

}  // namespace MNN::CUDA::inline opgen
