#include "plan/Problem.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

std::string getWidthSuffix(int bytes) {
    return "b" + std::to_string(8 * bytes);
}

std::string formatKernelName(const std::string& op, KernelVariant variant, const std::string& types) {
    return op + "_" + kKernelVariantNames[static_cast<int>(variant)] + "_" + types;
}

int64_t TensorType::count() const {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

int64_t TensorType::padding() const {
    return isPacked() ? roundUp(shape[1], kChannelPack) - shape[1] : 0;
}

int64_t TensorType::storedCount() const {
    return padding() == 0 ? count() : count() / shape[1] * (shape[1] + padding());
}

int64_t TensorType::storedBytes() const {
    return storedCount() * getElementSize(dtype);
}

Ints TensorType::strides() const {
    Ints result(shape.size(), 1);
    int64_t stride = isPacked() ? shape[1] + padding() : 1;
    for (int axis = rank() - 1; axis >= 0; --axis) {
        if (!isPacked() || axis != 1) {
            result[axis] = stride;
            stride *= shape[axis];
        }
    }
    return result;
}

Extents getExtentsAround(const Ints& shape, int64_t axis) {
    Extents extents;
    for (int64_t index = 0; index < static_cast<int64_t>(shape.size()); ++index) {
        (index < axis ? extents.outerSize : index == axis ? extents.length : extents.innerSize) *= shape[index];
    }
    return extents;
}

std::string formatInts(const Ints& values) {
    std::string text;
    for (int64_t value : values) {
        text += (text.empty() ? "" : ", ") + std::to_string(value);
    }
    return "[" + text + "]";
}

Status require(bool condition, const char* reason) {
    return {condition ? "" : reason};
}

Status requireCount(const char* noun, size_t count, size_t minCount, size_t maxCount) {
    if (count < minCount || count > maxCount) {
        const std::string range =
            std::to_string(minCount) + (maxCount > minCount ? " to " + std::to_string(maxCount) : "");
        return {"takes " + range + " " + noun + ", not " + std::to_string(count)};
    }
    return {};
}

Status requireDataType(const char* operand, DataType dtype, std::initializer_list<DataType> supported) {
    if (std::find(supported.begin(), supported.end(), dtype) != supported.end()) {
        return {};
    }
    std::string names;
    for (DataType option : supported) {
        names += (names.empty() ? "" : " or ") + std::string(getDataTypeName(option));
    }
    return {std::string(operand) + " is " + getDataTypeName(dtype) + ", but must be " + names};
}

Status resolveAxes(const char* name, size_t count, int rank, Ints& axes) {
    if (axes.empty()) {
        axes.resize(count);
        std::iota(axes.begin(), axes.end(), 0);
    }
    const std::string label = std::string(name) + " " + formatInts(axes);
    for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
        if (!resolveAxis(rank, *axis).ok()) {
            return {label + " names an axis outside rank " + std::to_string(rank)};
        }
        if (std::find(axes.begin(), axis, *axis) != axis) {
            return {label + " names axis " + std::to_string(*axis) + " twice"};
        }
    }
    return {};
}

Status resolveAxis(int rank, int64_t& axis) {
    if (axis < -rank || axis >= rank) {
        return {"axis " + std::to_string(axis) + " is outside rank " + std::to_string(rank)};
    }
    axis += axis < 0 ? rank : 0;
    return {};
}

Status requireOutputs(const Problem& problem, const Ints& shape, bool isPacked) {
    for (const TensorType& output : problem.outputs) {
        if (output.shape != shape) {
            return {"an output has shape " + formatInts(output.shape) + ", not " + formatInts(shape)};
        }
        OPGEN_TRY(require(output.isPacked() == isPacked, isPacked ? "an output is not NC4HW4" : "an output is NC4HW4"));
    }
    return {};
}

Status requireIndexable(const TensorType& operand) {
    if (operand.rank() > kMaxRank) {
        return {"rank " + std::to_string(operand.rank()) + " is above the limit of " + std::to_string(kMaxRank)};
    }
    double count = 1;  // the exact product may overflow int64_t
    for (int64_t extent : operand.shape) {
        if (extent < 0) {
            return {"shape " + formatInts(operand.shape) + " has a negative extent"};
        }
        count *= static_cast<double>(extent);
    }
    if (count > kMaxElements || operand.storedCount() > kMaxElements) {
        return {"shape " + formatInts(operand.shape) + " is above the limit of " + std::to_string(kMaxElements) +
                " elements"};
    }
    return {};
}

Status requireIndexable(const Problem& problem) {
    for (const auto* operands : {&problem.inputs, &problem.outputs}) {
        for (const TensorType& operand : *operands) {
            OPGEN_TRY(requireIndexable(operand));
        }
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
