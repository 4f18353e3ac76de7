#include "glue/contraction/WeightedExecution.hpp"

#include "core/ConvolutionCommon.hpp"
#include "core/TensorUtils.hpp"

namespace MNN::CUDA::inline opgen {

// MNN's converter turns the outer product of positions and constant frequencies into a pointwise convolution.
DataType WeightedExecution::selectWeightType(const Op* op) const {
    const Convolution2D* table = op->main_as_Convolution2D();
    const Convolution2DCommon* common = table != nullptr ? table->common() : nullptr;
    const bool isOuterProduct = op->type() == OpType_Convolution && common != nullptr && common->inputCount() == 1 &&
                                common->kernelX() == 1 && common->kernelY() == 1;
    return isOuterProduct ? DataType::Float32 : getFloatType(mBackend->getPrecision());
}

Status WeightedExecution::loadWeights(const Op* op, const Problem& problem, const ConvRequest& request) {
    const TensorType& image = problem.inputs[0];
    const Convolution2D* table = op->main_as_Convolution2D();
    OPGEN_TRY(require(table != nullptr && isFloat(image.dtype), "the input must be float"));
    if (const IDSTQuan* encoding = table->quanParameter()) {
        OPGEN_TRY(require(!encoding->has_scaleInt(), "the weights do not decode to floats"));
#ifndef MNN_OPGEN_CORE
        const bool hasIntegerWeights =
            op->type() == OpType_Convolution && encoding->type() != 3 && encoding->type() != 8;
        OPGEN_TRY(require(!hasIntegerWeights || mBackend->getMemoryMode() != BackendConfig::Memory_Low,
                          "the stock op keeps these weights as integers"));
#endif
    }
    std::shared_ptr<ConvolutionCommon::Int8Common> decoded;
    const float* values = table->weight() != nullptr ? table->weight()->data() : nullptr;
    int64_t count = values != nullptr ? table->weight()->size() : 0;
    if (table->quanParameter() != nullptr) {
        decoded = ConvolutionCommon::load(op, mBackend, table->quanParameter()->index() != nullptr);
        if (decoded != nullptr && decoded->weightFloat.get() != nullptr) {
            values = decoded->weightFloat.get();
            count = decoded->weightFloat.size();
        }
    }

    Ints shape;
    ResidentWeight original;
    ResidentWeight packed;
    OPGEN_TRY(getWeightShape(image, request, count, shape));
    OPGEN_TRY(upload(values, shape, image.dtype, original));
    OPGEN_TRY(getPackedWeightType(image, original.type, request, packed.type));
    if (packed.type.isFlat() && !request.transposed && packed.type.shape == shape) {
        packed.tensor = original.tensor;
    } else {
        OPGEN_TRY(allocate<float>(packed.type.storedCount(), packed.tensor, isPromotedType(image.dtype)));
        Plan plan({{original.type}, {packed.type}, problem.device});
        planWeightPacking(original.type, packed.type, request.transposed, 0, 1, plan);
        OPGEN_TRY(resolveKernels(plan.launches(), {getCopyKernels()}));
        OPGEN_TRY(bindAndLaunch(plan.launches(), {getAddress(original.tensor.get()), getAddress(packed.tensor.get())},
                                getCore(mBackend).getStream()));
    }
    packed.type.isConstant = true;

    // This transfer also waits for the weights, which a GEMM may load before the previous kernel ends.
    std::vector<float> bias;
    if (table->bias() != nullptr) {
        bias.assign(table->bias()->begin(), table->bias()->end());
    }
    bias.resize(getOutputChannelCount(packed.type));
    mResidentWeights = {packed, {}};
    return upload(bias.data(), {static_cast<int64_t>(bias.size())}, image.dtype, mResidentWeights[1]);
}

Status WeightedExecution::upload(const float* values, Ints shape, DataType dtype, ResidentWeight& weight) const {
    weight.type = {dtype, Layout::Dense, std::move(shape)};
    return PlannedExecution::upload(values, weight.type.count(), weight.tensor, isPromotedType(dtype));
}

Status WeightedExecution::adoptWeights(const WeightedExecution& source) {
    mResidentWeights = source.mResidentWeights;
    if (source.mBackend->getCUDARuntime()->device_id() == mBackend->getCUDARuntime()->device_id()) {
        return {};
    }
    for (ResidentWeight& weight : mResidentWeights) {
        // The backend that allocated shared weights may no longer exist.
        const std::unique_ptr<Tensor> original(Tensor::clone(weight.tensor.get()));
        TensorUtils::getDescribeOrigin(original.get())->setBackend(source.mBackend);
        OPGEN_TRY(allocate<float>(original->elementSize(), weight.tensor, isPromotedType(weight.type.dtype)));
        mBackend->onCopyBuffer(original.get(), weight.tensor.get());
    }
    return require(getCore(mBackend).takeFailure() == NO_ERROR, "the weights cannot be copied to the clone's device");
}

bool WeightedExecution::hasSameWeightType(Backend* other) const {
    DataType dtype{};
    const auto* backend = static_cast<CUDABackend*>(other);
    return other->type() == MNN_FORWARD_CUDA &&
           getDataType(mResidentWeights[0].tensor.get(), backend->getPrecision(), dtype).ok() &&
           dtype == mResidentWeights[0].type.dtype;
}

}  // namespace MNN::CUDA::inline opgen
