#include "glue/Tensors.hpp"

#include "core/TensorUtils.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// The backend's getPrecision() in Precision_Low and in Precision_Low_BF16.
constexpr int kPrecisionFloat16 = 2;
constexpr int kPrecisionBFloat16 = 3;

// A bit of a buffer's flags, which a Module passes on with an input. MNN keeps only a forward type in them.
constexpr uint64_t kPromotedBit = uint64_t{1} << 63;

// A bit of a descriptor's stageMask, of which MNN uses the lowest four.
constexpr uint32_t kHostMirrorBit = 1u << 31;

}  // namespace

bool isPromoted(const Tensor* tensor) {
    return (tensor->buffer().flags & kPromotedBit) != 0;
}

void setPromoted(Tensor* tensor, bool promoted) {
    uint64_t& flags = tensor->buffer().flags;
    flags = promoted ? flags | kPromotedBit : flags & ~kPromotedBit;
}

bool hasDevicePointer(const Tensor* tensor) {
    return (tensor->buffer().flags & ~kPromotedBit) != 0;
}

bool hasHostMirror(const Tensor* tensor) {
    return (TensorUtils::getDescribe(tensor)->stageMask & kHostMirrorBit) != 0;
}

void setHostMirror(Tensor* tensor, uint8_t* values) {
    tensor->buffer().host = values;
    uint32_t& mask = TensorUtils::getDescribe(tensor)->stageMask;
    mask = values != nullptr ? mask | kHostMirrorBit : mask & ~kHostMirrorBit;
}

const float* getHostScalar(const Tensor* tensor) {
    const bool isScalar = tensor->getType() == halide_type_of<float>() && tensor->elementSize() == 1;
    return isScalar && hasHostMirror(tensor) ? tensor->host<float>() : nullptr;
}

DataType getFloatType(int precision) {
    return precision == kPrecisionFloat16    ? DataType::Float16
           : precision == kPrecisionBFloat16 ? DataType::BFloat16
                                             : DataType::Float32;
}

DataType getFloatType(const Tensor* tensor, int precision) {
    return isPromoted(tensor) ? DataType::Float32 : getFloatType(precision);
}

Status getDataType(const Tensor* tensor, int precision, DataType& dtype) {
    const auto* descriptor = TensorUtils::getDescribe(tensor);
    OPGEN_TRY(require(descriptor->quantAttr == nullptr || !descriptor->applyQuant, "a tensor is quantised"));
    const halide_type_t type = tensor->getType();
    if (type == halide_type_of<float>()) {
        dtype = getFloatType(tensor, precision);
        return {};
    }
    for (const DataTypeTraits& traits : kDataTypes) {
        if (!traits.isFloat &&
            type == halide_type_t(traits.isSigned ? halide_type_int : halide_type_uint, 8 * traits.bytes)) {
            dtype = static_cast<DataType>(&traits - kDataTypes);
            return {};
        }
    }
    return {"a tensor has a type that no kernel supports"};
}

Status getTensorType(const Tensor* tensor, int precision, TensorType& operand) {
    operand.layout = isPacked(tensor) ? Layout::Packed : Layout::Dense;
    operand.shape = getShape(tensor);
    return getDataType(tensor, precision, operand.dtype);
}

bool isPacked(const Tensor* tensor) {
    return TensorUtils::getDescribe(tensor)->dimensionFormat == MNN_DATA_FORMAT_NC4HW4;
}

void labelDenseIfResult(Tensor* tensor) {
    auto* descriptor = TensorUtils::getDescribe(tensor);
    if (descriptor->usage == Tensor::InsideDescribe::OUTPUT && descriptor->useCount == 0) {
        descriptor->dimensionFormat = MNN_DATA_FORMAT_NCHW;
        descriptor->channel_pack_num = 1;
        TensorUtils::setLinearLayout(tensor);
    }
}

Ints getShape(const Tensor* tensor) {
    Ints shape(tensor->dimensions());
    for (int axis = 0; axis < tensor->dimensions(); ++axis) {
        shape[axis] = tensor->length(axis);
    }
    return shape;
}

Status readConstant(const std::vector<Tensor*>& inputs, size_t index, Ints& values) {
    const Status notConstant = {"input " + std::to_string(index) + " is not a constant of type int32"};
    if (index >= inputs.size() || !(inputs[index]->getType() == halide_type_of<int32_t>())) {
        return notConstant;
    }
    // The CONSTANT usage alone also marks folded values, which change from one resize to the next.
    const Tensor* tensor = inputs[index];
    const auto* descriptor = TensorUtils::getDescribe(tensor);
    std::unique_ptr<Tensor> downloaded;
    if (descriptor->stageMask & Tensor::InsideDescribe::CONVERTED_STAGE) {
        downloaded.reset(Tensor::createHostTensorFromDevice(tensor));
        tensor = downloaded.get();
    } else if (descriptor->usage != Tensor::InsideDescribe::CONSTANT || descriptor->isMutable) {
        return notConstant;
    }
    const size_t count = TensorUtils::getRawSize(tensor);
    if (count > 0 && tensor->host<int32_t>() == nullptr) {
        return notConstant;
    }
    values.assign(tensor->host<int32_t>(), tensor->host<int32_t>() + count);
    return {};
}

Status readConstant(const std::vector<Tensor*>& inputs, size_t index, int32_t& value) {
    Ints values;
    OPGEN_TRY(readConstant(inputs, index, values));
    OPGEN_TRY(require(values.size() == 1, "a constant input must have one value"));
    value = static_cast<int32_t>(values[0]);
    return {};
}

}  // namespace MNN::CUDA::inline opgen
