#include "glue/PlannedExecution.hpp"

#include <algorithm>
#include <atomic>

#include "core/TensorUtils.hpp"
#include "glue/Tensors.hpp"
#ifdef MNN_OPGEN_CORE
#include "core/ConvertKernels.hpp"
#endif

namespace MNN::CUDA::inline opgen {
namespace {

std::atomic<uint64_t> gPlanCount{0};

// When a Module is fed integers after floats, the device copy of its input gets the new bytes but
// keeps the old type. An op that only moves elements can use the type of its output, since its Creator saw
// the true types.
void correctStaleTypes(Problem& problem) {
    const DataType dtype = problem.outputs[0].dtype;
    for (TensorType& input : problem.inputs) {
        if (!isFloat(dtype) && getElementSize(dtype) <= getElementSize(input.dtype)) {
            input.dtype = dtype;
        }
    }
}

// MNN gives the broadcast copy of a comparison's operand the type of the comparison's result.
bool isMislabelled(const Tensor* output, const Tensors& inputs) {
    return !inputs.empty() && TensorUtils::getDescribe(output)->usage == Tensor::InsideDescribe::NORMAL &&
           output->getType() == halide_type_of<int32_t>() &&
           std::all_of(inputs.begin(), inputs.end(),
                       [](const Tensor* input) { return input->getType() == halide_type_of<float>(); });
}

// Appends what addConversions reads from the tensors: which of them are the same, and the values of scalar constants.
void appendInputs(const Tensors& inputs, CacheKey& key) {
    for (const Tensor* input : inputs) {
        const float* scalar = getHostScalar(input);
        const auto firstIndex = std::find(inputs.begin(), inputs.end(), input) - inputs.begin();
        key.append(static_cast<int32_t>(firstIndex), scalar != nullptr, scalar != nullptr ? *scalar : 0.0f);
    }
}

}  // namespace

PlannedExecution::PlannedExecution(Backend* backend, std::vector<const KernelEntry*> tables, size_t operandCount)
    : BackendExecution(backend, true),
      mBackend(static_cast<CUDABackend*>(backend)),
      mTables(std::move(tables)),
      mOperandCount(operandCount),
      mIsTracing(isTracing()) {
    warnAboutUnknownFeatures();
#ifdef MNN_OPGEN_CORE
    mTables.push_back(getConvertKernels());  // for addConversions
#endif
}

Execution* PlannedExecution::createIfSupported(PlannedExecution* execution, const Op* op, const Tensors& inputs,
                                               const Tensors& outputs, Create createFallback) {
    std::unique_ptr<PlannedExecution> owner(execution);
    if (isForcedToCpu(op)) {
        return nullptr;
    }
    execution->mLabel = getOpLabel(op);
    execution->mIsMislabelled = execution->mTrustsOutputType && isMislabelled(outputs[0], inputs);
    if (execution->mIsMislabelled) {
        outputs[0]->buffer().type = halide_type_of<float>();
    }
    // Only a Creator can decline, so a trial plan finds out now whether onResize would fail.
    const Status status = [&]() -> Status {
        Problem problem;
        OPGEN_TRY(execution->readAttributes(op, inputs));
        OPGEN_TRY(execution->buildProblem(inputs, outputs, problem));
        // To pack weights, MNN calls this before shapes are known: with an empty output, which no command has, or
        // for a convolution with placeholder shapes.
        PlannedOp planned;
        const bool lacksShapes = problem.outputs[0].count() == 0 || !execution->mResidentWeights.empty();
        return lacksShapes ? Status{} : execution->buildPlan(problem, inputs, outputs, planned);
    }();
    if (!status.ok()) {
        Execution* fallback =
            createFallback != nullptr ? createFallback(inputs, outputs, op, execution->backend()) : nullptr;
        if (fallback == nullptr) {
            traceFallback(op, status.reason);
        }
        return fallback;
    }
    getCore(execution->mBackend).registerExecution(execution);
    return owner.release();
}

Status PlannedExecution::buildProblem(const Tensors& inputs, const Tensors& outputs, Problem& problem) const {
    OPGEN_TRY(require(!outputs.empty(), "the op has no output"));
    problem.device = getDeviceLimits(mBackend);
    problem.inputs.resize(std::min(inputs.size(), mOperandCount));
    problem.outputs.resize(outputs.size());
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
        OPGEN_TRY(getTensorType(inputs[i], mBackend->getPrecision(), problem.inputs[i]));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
        OPGEN_TRY(getTensorType(outputs[i], mBackend->getPrecision(), problem.outputs[i]));
    }
    for (const ResidentWeight& weight : mResidentWeights) {
        problem.inputs.push_back(weight.type);
    }
    return requireIndexable(problem);
}

Status PlannedExecution::buildPlan(const Problem& problem, const Tensors& inputs, const Tensors& outputs,
                                   PlannedOp& planned) {
    const DataType dtype = !mResidentWeights.empty() ? mResidentWeights[0].type.dtype
                           : isPromoted              ? DataType::Float32
                                                     : getFloatType(mBackend->getPrecision());
    CacheKey key;
    updateAttributes(inputs, outputs, key);
    key.append(problem, dtype);
    appendInputs(inputs, key);
    ResizeCache<CachedPlan>* cache = getCore(mBackend).getPlanCache();
    if (const CachedPlan* cached = cache != nullptr ? cache->find(key) : nullptr) {
        planned.plan = cached->plan;
        planned.planId = cached->id;
        return {};
    }
    const Problem computed = replaceFloatType(problem, dtype);
    Plan plan(computed);
    OPGEN_TRY(build(computed, plan));
    planned.plan = addConversions(std::move(plan), computed, problem, inputs);
    OPGEN_TRY(resolveKernels(planned.plan.launches(), mTables));
    planned.planId = ++gPlanCount;
    if (cache != nullptr) {
        cache->insert(key, {planned.plan, planned.planId});
    }
    return {};
}

ErrorCode PlannedExecution::onResize(const Tensors& inputs, const Tensors& outputs) {
    if (mUnpacksResult) {
        labelDenseIfResult(outputs[0]);
    }
    if (mIsMislabelled) {
        outputs[0]->buffer().type = halide_type_of<float>();
    }
    const DeviceGuard guard(*mBackend->getCUDARuntime());
    mPlannedOp.reset();
    auto planned = std::make_shared<PlannedOp>(PlannedOp{mLabel, {}, {}});
    Problem problem;
    Status status = [&]() -> Status {
        OPGEN_TRY(buildProblem(inputs, outputs, problem));
        if (mTrustsOutputType) {
            correctStaleTypes(problem);
        }
        OPGEN_TRY(uploadExactInputs(inputs, problem));
        return buildPlan(problem, inputs, outputs, *planned);
    }();
    if (!status.ok()) {
        return getCore(mBackend).failResize(reportError(NOT_SUPPORT, status.reason));
    }
    if (!(status = uploadConstants(planned->plan)).ok() || !(status = allocateScratch(planned->plan)).ok()) {
        return getCore(mBackend).failResize(reportError(OUT_OF_MEMORY, status.reason));
    }
    mInputFloatTypes.clear();
    for (const Tensor* input : inputs) {
        mInputFloatTypes.push_back(getFloatType(input, mBackend->getPrecision()));
    }
    listOperands(problem, inputs, outputs, *planned);
    mPlannedOp = std::move(planned);
    readAddresses(inputs, outputs, false);
    getCore(mBackend).recordOp(mPlannedOp, mAddresses);
    return NO_ERROR;
}

// The stored values of a constant have been rounded. addConversions substitutes a scalar's own.
Status PlannedExecution::uploadExactInputs(const Tensors& inputs, Problem& problem) {
    mExactInputs.clear();
    for (size_t i = 0; isPromoted && i + mResidentWeights.size() < problem.inputs.size(); ++i) {
        const std::vector<float>* values = getCore(mBackend).getExactValues(inputs[i]);
        if (values != nullptr && getHostScalar(inputs[i]) == nullptr) {
            OPGEN_TRY(upload(values->data(), values->size(), mExactInputs[i], true));
            problem.inputs[i].dtype = DataType::Float32;
        }
    }
    return {};
}

Status PlannedExecution::uploadConstants(const Plan& plan) {
    if (mUploadedConstants != plan.constants()) {
        mUploadedConstants.clear();
        mConstants.clear();
        for (const auto& [buffer, values] : plan.constants()) {
            OPGEN_TRY(upload(values.data(), values.size(), mConstants[buffer]));
        }
        mUploadedConstants = plan.constants();
    }
    return {};
}

// Blocks that are freed here keep their addresses until the next resize, and no other op uses them while this one runs.
Status PlannedExecution::allocateScratch(const Plan& plan) {
    BufferAllocator* pool = mBackend->getBufferPool();
    std::vector<MemChunk> blocks;
    mAddresses.assign(plan.firstScratch(), nullptr);
    for (BufferId buffer = plan.firstScratch(); buffer < plan.bufferCount(); ++buffer) {
        if (mConstants.count(buffer) > 0) {
            mAddresses.push_back(getAddress(mConstants[buffer].get()));
            continue;
        }
        const MemChunk block = pool->alloc(plan.bytes(buffer));
        if (block.first == nullptr) {
            break;
        }
        blocks.push_back(block);
        mAddresses.push_back(block.ptr());
    }
    for (const MemChunk& block : blocks) {
        pool->free(block);
    }
    return require(static_cast<int>(mAddresses.size()) == plan.bufferCount(), "there is no device memory for scratch");
}

// When MNN resizes a tensor's producer, its use count still includes all its consumers.
void PlannedExecution::listOperands(const Problem& problem, const Tensors& inputs, const Tensors& outputs,
                                    PlannedOp& planned) const {
    planned.operands.reserve(planned.plan.firstScratch());
    for (size_t i = 0; i + mResidentWeights.size() < problem.inputs.size(); ++i) {
        const auto* descriptor = TensorUtils::getDescribe(inputs[i]);
        const bool isConstant = descriptor->usage == Tensor::InsideDescribe::CONSTANT && !descriptor->isMutable;
        const float* scalar = getHostScalar(inputs[i]);
        planned.operands.push_back(
            {descriptor, problem.inputs[i], 0, isConstant, scalar != nullptr ? std::optional(*scalar) : std::nullopt});
    }
    for (const ResidentWeight& weight : mResidentWeights) {
        planned.operands.push_back({weight.tensor.get(), weight.type, 0, true});
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
        const auto* descriptor = TensorUtils::getDescribe(outputs[i]);
        const bool isInternal = descriptor->usage == Tensor::InsideDescribe::NORMAL && descriptor->useCount > 0;
        planned.operands.push_back(
            {descriptor, problem.outputs[i], isInternal ? static_cast<size_t>(descriptor->useCount) : 0});
    }
}

void PlannedExecution::readAddresses(const Tensors& inputs, const Tensors& outputs, bool needsValues) {
    auto address = mAddresses.begin();
    for (size_t i = 0; i + mResidentWeights.size() < static_cast<size_t>(mPlannedOp->plan.output()); ++i) {
        const auto exact = mExactInputs.find(i);
        *address++ = getAddress(exact != mExactInputs.end()
                                    ? exact->second.get()
                                    : getCore(mBackend).convertInput(inputs[i], mInputFloatTypes[i], needsValues));
    }
    for (const ResidentWeight& weight : mResidentWeights) {
        *address++ = getAddress(weight.tensor.get());
    }
    std::transform(outputs.begin(), outputs.end(), address, getAddress);
}

ErrorCode PlannedExecution::onExecute(const Tensors& inputs, const Tensors& outputs) {
    if (mPlannedOp == nullptr) {
        return reportError(NO_EXECUTION, "the last resize failed");
    }
    readAddresses(inputs, outputs, true);
    if (!areAddressesValid(mPlannedOp->plan.launches(), mAddresses)) {
        return reportError(INVALID_VALUE, "a tensor's device address is null or not a multiple of 16");
    }
    if (getCore(mBackend).defer(mPlannedOp, mAddresses)) {
        return getCore(mBackend).takeFailure();
    }
    const DeviceGuard guard(*mBackend->getCUDARuntime());
    if (const Status status = bindAndLaunch(mPlannedOp->plan.launches(), mAddresses, getCore(mBackend).getStream());
        !status.ok()) {
        return reportError(NO_EXECUTION, status.reason);
    }
    if (mIsTracing) {
        traceLaunches(mLabel, mPlannedOp->plan.launches());
    }
    return NO_ERROR;
}

ErrorCode PlannedExecution::reportError(ErrorCode code, const std::string& reason) const {
    MNN_ERROR("CUDABackend: %s: %s\n", mLabel.c_str(), reason.c_str());
    return code;
}

}  // namespace MNN::CUDA::inline opgen
