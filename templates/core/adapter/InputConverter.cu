#include "core/adapter/InputConverter.hpp"

#include "glue/Tensors.hpp"

namespace MNN::CUDA::inline opgen {

// The owner of a Module's input can change from one run to the next without a resize.
bool InputConverter::isReadable(const Tensor* input, DataType floatType) const {
    const Backend* owner = TensorUtils::getDescribeOrigin(input)->getBackend();
    if (owner == nullptr || owner->type() != kForwardType) {
        return input->host<void>() == nullptr;
    }
    const auto& ownerBackend = *static_cast<const CUDABackend*>(owner);
    const bool isOnSameDevice =
        owner == &mBackend || ownerBackend.getCUDARuntime()->device_id() == mBackend.getCUDARuntime()->device_id();
    return isOnSameDevice && (input->getType() != halide_type_of<float>() ||
                              getFloatType(input, ownerBackend.getPrecision()) == floatType);
}

Tensor* InputConverter::convert(Tensor* input, DataType floatType, bool needsValues) {
    if (isReadable(input, floatType)) {
        return input;
    }
    Copy& copy = mCopies[{input, floatType}];
    if (copy.tensor == nullptr) {
        copy.tensor = std::make_unique<Tensor>();
        TensorUtils::copyShape(input, copy.tensor.get(), true);
        copy.tensor->buffer().type = input->getType();
        setPromoted(copy.tensor.get(), floatType == DataType::Float32);
    }
    if (copy.tensor->deviceId() == 0 && !mBackend.onAcquireBuffer(copy.tensor.get(), Backend::STATIC)) {
        return copy.tensor.get();
    }
    const bool isConstant = TensorUtils::getDescribe(input)->stageMask & Tensor::InsideDescribe::CONVERTED_STAGE;
    const int64_t runIndex = isConstant ? 0 : mRunCount;
    if (needsValues && copy.runIndex != runIndex) {
        copy.tensor->copyFromHostTensor(input);
        copy.runIndex = runIndex;
    }
    return copy.tensor.get();
}

}  // namespace MNN::CUDA::inline opgen
