// The base of every generated Execution. onResize plans; onExecute binds the tensors' current
// addresses, and launches or leaves that to the core. Unless the core must convert an input of
// another backend, it never allocates, copies from the host or waits.
#pragma once

#include "glue/Core.hpp"
#include "glue/Tensors.hpp"

namespace MNN::CUDA::inline opgen {

using Tensors = std::vector<Tensor*>;

// Returns `problem` with every float operand of `dtype`.
Problem replaceFloatType(Problem problem, DataType dtype);

// `plan` is for `computed`. Returns a plan for `stored`, which converts the operands that differ between the two.
Plan addConversions(Plan plan, const Problem& computed, const Problem& stored, const Tensors& inputs);

class PlannedExecution : public BackendExecution {
public:
    using Create = Execution* (*)(const Tensors& inputs, const Tensors& outputs, const Op* op, Backend* backend);

    // For Creators. Returns the execution, or deletes it and calls `createFallback`. Null means that the CPU takes the
    // op.
    static Execution* createIfSupported(PlannedExecution* execution, const Op* op, const Tensors& inputs,
                                        const Tensors& outputs, Create createFallback = nullptr);

    ErrorCode onResize(const Tensors& inputs, const Tensors& outputs) final;
    ErrorCode onExecute(const Tensors& inputs, const Tensors& outputs) final;

protected:
    static constexpr size_t kAllInputs = SIZE_MAX;

    // Kernels read the first `operandCount` inputs. Any others hold attributes.
    PlannedExecution(Backend* backend, std::vector<const KernelEntry*> tables, size_t operandCount);

    // Copies what the op needs out of `op`, which does not outlive the Creator's call.
    virtual Status readAttributes(const Op*, const Tensors&) {
        return {};
    }

    // Reads the attributes that may change with a resize. Appends the op's name and every attribute to `key`.
    virtual void updateAttributes(const Tensors& inputs, const Tensors& outputs, CacheKey& key) = 0;

    // The result depends only on `problem` and the attributes.
    virtual Status build(const Problem& problem, Plan& plan) const = 0;

    // Weights that stay on the device. Plans see them as further inputs.
    struct ResidentWeight {
        TensorType type;
        std::shared_ptr<Tensor> tensor;
    };

    static void* getAddress(const Tensor* tensor) {
        return reinterpret_cast<void*>(tensor->deviceId());
    }

    // In memory that no other op shares. Unless `isExact`, floats are stored in the precision mode's type.
    template <typename T>
    Status allocate(int64_t count, std::shared_ptr<Tensor>& tensor, bool isExact = false) const {
        tensor.reset(Tensor::createDevice<T>({static_cast<int>(count)}));
        setPromoted(tensor.get(), isExact);
        return require(mBackend->onAcquireBuffer(tensor.get(), Backend::STATIC),
                       "there is no device memory for weights");
    }

    template <typename T>
    Status upload(const T* values, int64_t count, std::shared_ptr<Tensor>& tensor, bool isExact = false) const {
        OPGEN_TRY(allocate<T>(count, tensor, isExact));
        const std::unique_ptr<Tensor> host(Tensor::create<T>({static_cast<int>(count)}, const_cast<T*>(values)));
        mBackend->onCopyBuffer(host.get(), tensor.get());
        return require(getCore(mBackend).takeFailure() == NO_ERROR, "the weights cannot be uploaded");
    }

    Status buildProblem(const Tensors& inputs, const Tensors& outputs, Problem& problem) const;

    CUDABackend* const mBackend;
    std::string mLabel;
    std::vector<ResidentWeight> mResidentWeights;

    // For ops that only move elements, whose output therefore tells the type of every input.
    bool mTrustsOutputType = false;

    // For ops whose result MNN's CPU backend lays out densely, though it is labelled NC4HW4. Applications read it so.
    bool mUnpacksResult = false;

private:
    Status buildPlan(const Problem& problem, const Tensors& inputs, const Tensors& outputs, PlannedOp& planned);
    Status uploadExactInputs(const Tensors& inputs, Problem& problem);
    Status uploadConstants(const Plan& plan);
    Status allocateScratch(const Plan& plan);
    void listOperands(const Problem& problem, const Tensors& inputs, const Tensors& outputs, PlannedOp& planned) const;
    void readAddresses(const Tensors& inputs, const Tensors& outputs, bool needsValues);
    ErrorCode reportError(ErrorCode code, const std::string& reason) const;

    std::vector<const KernelEntry*> mTables;
    const size_t mOperandCount;
    const bool mIsTracing;
    bool mIsMislabelled = false;
    std::shared_ptr<PlannedOp> mPlannedOp;  // null if the last resize failed
    Addresses mAddresses;
    std::vector<DataType> mInputFloatTypes;                  // that mPlannedOp was planned for
    std::map<size_t, std::shared_ptr<Tensor>> mExactInputs;  // fp32 copies of a promoted op's constants, by index

    Constants mUploadedConstants;
    std::map<BufferId, std::shared_ptr<Tensor>> mConstants;
};

}  // namespace MNN::CUDA::inline opgen
