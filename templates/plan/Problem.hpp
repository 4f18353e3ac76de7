// The input of a planner: tensor types and device limits, independent of MNN's and the vendor's types.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "tables/Config.hpp"
#include "tables/DataTypes.hpp"

namespace MNN::CUDA::inline opgen {

// Success, or the reason why a problem is unsupported.
struct [[nodiscard]] Status {
    std::string reason;

    bool ok() const {
        return reason.empty();
    }
};

#define OPGEN_TRY(expression)                             \
    do {                                                  \
        if (Status status = (expression); !status.ok()) { \
            return status;                                \
        }                                                 \
    } while (false)

constexpr int getElementSize(DataType dtype) {
    return kDataTypes[static_cast<int>(dtype)].bytes;
}

constexpr bool isFloat(DataType dtype) {
    return kDataTypes[static_cast<int>(dtype)].isFloat;
}

constexpr const char* getDataTypeName(DataType dtype) {
    return kDataTypes[static_cast<int>(dtype)].name;
}

constexpr const char* getDataTypeSuffix(DataType dtype) {
    return kDataTypes[static_cast<int>(dtype)].suffix;
}

// Returns the kernel name suffix for kernels that copy elements of `bytes` bytes without interpreting them.
std::string getWidthSuffix(int bytes);
std::string formatKernelName(const std::string& op, KernelVariant variant, const std::string& types);

// Packed is the device layout of NC4HW4: channels last, with the channel count padded to a multiple of kChannelPack.
// Kernels write zeros to the padding, but never assume that it is zero on input.
enum class Layout { Dense, Packed };

// Kernels use 32-bit indices, and the last block may compute indices slightly past the end.
constexpr int64_t kMaxElements = (int64_t{1} << 31) - (1 << 16);

// The maximum span of a sliding window. It keeps every coordinate that a kernel computes within 32 bits.
constexpr int64_t kMaxWindowSpan = 1 << 29;

using Ints = std::vector<int64_t>;

struct TensorType {
    DataType dtype;
    Layout layout;
    Ints shape;               // in NCHW order for a packed tensor
    bool isConstant = false;  // weights that the op stores in the layout that its kernels read

    int rank() const {
        return static_cast<int>(shape.size());
    }

    // Tensors of rank 0 and 1 have no channel axis, so their `layout` is ignored.
    bool isPacked() const {
        return layout == Layout::Packed && rank() >= 2;
    }

    // Whether the elements are stored in the same order as in the dense layout.
    bool isFlat() const {
        return !isPacked() || storedCount() == shape[0] * shape[1];
    }

    // An image of a lower rank has an extent of 1 on each missing axis.
    int64_t getExtent(int axis) const {
        return axis < rank() ? shape[axis] : 1;
    }

    TensorType toDense() const {
        return {dtype, Layout::Dense, shape};
    }

    int64_t count() const;
    int64_t storedCount() const;
    int64_t storedBytes() const;
    int64_t padding() const;  // padding channels per pixel
    Ints strides() const;     // in stored elements, for each axis of the shape
};

struct DeviceLimits {
    int multiprocessorCount;
    int64_t tensorCoreSharedBytes = 0;  // shared memory limit per block, or 0 without tensor cores
    bool allowTf32 = false;             // float32 GEMMs may use tensor cores, with a 10-bit mantissa
    int forcedTile = -1;                // lets tests select the GEMM tile
};

struct Problem {
    std::vector<TensorType> inputs;
    std::vector<TensorType> outputs;
    DeviceLimits device;
};

constexpr int64_t ceilDiv(int64_t dividend, int64_t divisor) {
    return (dividend + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
    return ceilDiv(value, multiple) * multiple;
}

// A dense tensor viewed as [outerSize, length, innerSize].
struct Extents {
    int64_t outerSize = 1;
    int64_t length = 1;
    int64_t innerSize = 1;
};

Extents getExtentsAround(const Ints& shape, int64_t axis);

std::string formatInts(const Ints& values);

Status require(bool condition, const char* reason);
Status requireCount(const char* noun, size_t count, size_t minCount, size_t maxCount);
Status requireDataType(const char* operand, DataType dtype, std::initializer_list<DataType> supported);

// Converts distinct `axes` to non-negative values. An empty list selects the first `count` axes.
Status resolveAxes(const char* name, size_t count, int rank, Ints& axes);
Status resolveAxis(int rank, int64_t& axis);

// Fails unless every output has `shape`, and is packed exactly if `isPacked`.
Status requireOutputs(const Problem& problem, const Ints& shape, bool isPacked);

// Fails if a rank exceeds kMaxRank, an extent is negative, or a size exceeds kMaxElements.
Status requireIndexable(const TensorType& operand);
Status requireIndexable(const Problem& problem);

}  // namespace MNN::CUDA::inline opgen
