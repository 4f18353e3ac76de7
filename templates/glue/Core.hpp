// All that ops need of a backend core. Both the generated core and MNN's stock one provide it.
#pragma once

#include "core/CUDABackend.hpp"
#include "core/Execution.hpp"
#if OPGEN_TENSOR_CORES
#include "kernel/contraction/ContractionKernels.hpp"
#endif
#include "glue/DebugOptions.hpp"
#include "glue/PlannedOp.hpp"
#include "glue/RangeEffect.hpp"
#include "glue/ResizeCache.hpp"

namespace MNN::CUDA::inline opgen {

// The base of every Execution that the generated core hands to MNN, which is built without RTTI.
class BackendExecution : public Execution {
public:
    BackendExecution(Backend* backend, bool isPromotable) : Execution(backend), isPromotable(isPromotable) {}

    virtual RangeEffects getRangeEffects() const {
        return 0;
    }

    // Whether it can compute in fp32, and read and write fp32 tensors, in a 16-bit precision mode.
    const bool isPromotable;

    // Whether it computes in fp32. The core sets this before each resize.
    bool isPromoted = false;
};

inline DeviceLimits getDeviceLimits(CUDABackend* backend) {
    const auto& properties = backend->getCUDARuntime()->prop();
    DeviceLimits limits = {properties.multiProcessorCount};
#if OPGEN_TENSOR_CORES
    if (isFeatureEnabled("tensor_cores") && hasTensorCoreKernels()) {
        limits.tensorCoreSharedBytes = static_cast<int64_t>(properties.sharedMemPerBlockOptin);
        limits.allowTf32 = backend->getPrecision() == BackendConfig::Precision_Normal;
    }
#endif
    return limits;
}

#ifdef MNN_OPGEN_CORE

using DeviceGuard = CUDARuntime::DeviceGuard;

inline CUDABackend& getCore(CUDABackend* backend) {
    return *backend;
}

#else

// The stock core makes its device current itself.
struct DeviceGuard {
    explicit DeviceGuard(const CUDARuntime&) {}
};

// Stubs for the members that only the generated backend has. The stock one runs one op at a time on the default stream.
struct StockCore {
    void* getStream() {
        return nullptr;
    }

    Tensor* convertInput(Tensor* input, DataType, bool) {
        return input;
    }

    const std::vector<float>* getExactValues(const Tensor*) {
        return nullptr;
    }

    ResizeCache<CachedPlan>* getPlanCache() {
        return nullptr;
    }

    void registerExecution(const Execution*) {}
    void recordOp(const std::shared_ptr<PlannedOp>&, const Addresses&) {}

    bool defer(const std::shared_ptr<PlannedOp>&, const Addresses&) {
        return false;
    }

    ErrorCode takeFailure() {
        return NO_ERROR;
    }

    ErrorCode failResize(ErrorCode code) {
        return code;
    }
};

inline StockCore getCore(CUDABackend*) {
    return {};
}

#endif

}  // namespace MNN::CUDA::inline opgen
