#include "core/CUDABackend.hpp"

#include <utility>

#include "core/adapter/InputConverter.hpp"
#include "core/adapter/LoweringFixes.hpp"
#include "core/adapter/PipelineAdapter.hpp"
#include "core/adapter/Promotion.hpp"
#include "core/executor/Scheduler.hpp"
#include "glue/Core.hpp"
#include "glue/Tensors.hpp"

namespace MNN::CUDA {
namespace {

// Constants with more elements keep their fp32 values on the host only if they are vectors.
constexpr int kMaxExactMatrixElements = 1 << 16;

std::map<OpType, CUDABackend::Creator*>& getCreators() {
    static std::map<OpType, CUDABackend::Creator*> registered;
    return registered;
}

// Holds its pool, since a tensor can outlive the backend that allocated it.
class Block final : public Backend::MemObj {
public:
    Block(std::shared_ptr<BufferAllocator> pool, MemChunk chunk, bool isReusable)
        : mPool(std::move(pool)), mChunk(chunk), mIsReusable(isReusable) {}

    ~Block() override {
        if (mIsReusable) {
            mPool->free(mChunk);
        }
    }

    MemChunk chunk() override {
        return mChunk;
    }

    // Keeps a host copy of the block's contents, and returns its address.
    uint8_t* setMirror(const uint8_t* contents, size_t bytes) {
        mMirror.assign(contents, contents + bytes);
        return mMirror.data();
    }

    std::vector<float> exactValues;  // see CUDABackend::getExactValues

private:
    std::shared_ptr<BufferAllocator> mPool;
    MemChunk mChunk;
    bool mIsReusable;  // before the pool is cleared
    std::vector<uint8_t> mMirror;
};

// Returns null if the tensor has no memory of this backend type.
Block* findBlock(const Tensor* tensor) {
    const auto* origin = TensorUtils::getDescribeOrigin(tensor);
    const bool isOnDevice = origin->getBackend() != nullptr && origin->getBackend()->type() == kForwardType;
    return isOnDevice ? static_cast<Block*>(origin->mem.get()) : nullptr;
}

// Wraps a handwritten op, which launches on its own: makes its device current, and its inputs written and converted.
class FlushingExecution final : public BackendExecution {
public:
    explicit FlushingExecution(Execution* inner)
        : BackendExecution(inner->backend(), false), mOwner(*static_cast<CUDABackend*>(backend())), mInner(inner) {
        mValid = inner->valid();
        mNeedAllocIO = inner->needAllocIO();
    }

    ErrorCode onResize(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs) override {
        const CUDARuntime::DeviceGuard guard(*mOwner.getCUDARuntime());
        return mInner->onResize(convertInputs(inputs, false), outputs);
    }

    ErrorCode onExecute(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs) override {
        Scheduler::interrupt();
        const CUDARuntime::DeviceGuard guard(*mOwner.getCUDARuntime());
        const ErrorCode code = mInner->onExecute(convertInputs(inputs, true), outputs);
        const ErrorCode earlier = mOwner.takeFailure();
        return !mOwner.getCUDARuntime()->checkLaunches() ? NO_EXECUTION : earlier != NO_ERROR ? earlier : code;
    }

    bool onClone(Backend* backend, const Op* op, Execution** clone) override {
        const bool isCloned = mInner->onClone(backend, op, clone);
        if (isCloned && clone != nullptr) {
            *clone = new FlushingExecution(*clone);
        }
        return isCloned;
    }

private:
    std::vector<Tensor*> convertInputs(std::vector<Tensor*> inputs, bool needsValues) const {
        for (Tensor*& input : inputs) {
            input = mOwner.convertInput(input, getFloatType(mOwner.getPrecision()), needsValues);
        }
        return inputs;
    }

    CUDABackend& mOwner;
    std::unique_ptr<Execution> mInner;
};

// MNN uploads a constant only once, and cannot be told that this failed. So a constant gets memory
// only if a staging buffer for its conversion fits too, which then stays in the pool.
bool canStage(const Tensor* tensor, size_t storedBytes, BufferAllocator& pool) {
    if (TensorUtils::getDescribe(tensor)->usage != Tensor::InsideDescribe::CONSTANT ||
        (storedBytes == tensor->usize() && !isPacked(tensor))) {
        return true;
    }
    const MemChunk staging = pool.alloc(roundUp(tensor->usize(), MNN_MEMORY_ALIGN_DEFAULT));
    return staging.first != nullptr && pool.free(staging);
}

// MNN's lowering reads some constant inputs on the host after a Module has moved them to the device, such as the
// axis of GatherElements and the diagonal of EyeLike. CPU ops and promoted ops also get their exact values so.
void mirrorIfSmall(const Tensor* source, const Tensor* target) {
    if (!isPacked(source) && source->elementSize() <= 2 * kMaxRank && source->host<void>() != nullptr) {
        uint8_t* mirror = findBlock(target)->setMirror(source->host<uint8_t>(), source->usize());
        setHostMirror(const_cast<Tensor*>(target), mirror);
    }
}

// MNN frees a constant's host memory when it uploads it, which is before it is known whether a promoted op reads it.
void keepExactValues(const Tensor* source, Block& target) {
    const Ints shape = getShape(source);
    const int count = source->elementSize();
    const bool isVector = std::count(shape.begin(), shape.end(), count) > 0;
    if (source->getType() == halide_type_of<float>() && !isPacked(source) && source->host<float>() != nullptr &&
        (isVector || count <= kMaxExactMatrixElements)) {
        target.exactValues.assign(source->host<float>(), source->host<float>() + count);
    }
}

}  // namespace

bool CUDABackend::addCreator(OpType type, Creator* creator) {
    const bool isAdded = getCreators().emplace(type, creator).second;
    if (!isAdded) {
        MNN_ERROR("CUDABackend: type %s has two creators; the first is used\n", EnumNameOpType(type));
    }
    return isAdded;
}

size_t CUDABackend::realSize(const Tensor* tensor) {
    return TensorType{DataType::UInt8, isPacked(tensor) ? Layout::Packed : Layout::Dense, getShape(tensor)}
        .storedCount();
}

CUDABackend::CUDABackend(const Runtime* owner, std::shared_ptr<CUDARuntime> runtime,
                         const std::shared_ptr<BufferAllocator>& staticPool, const BackendConfig& config)
    : Backend(kForwardType), mOwner(owner), mRuntime(std::move(runtime)), mStaticPool(staticPool), mConfig(config) {
    // The deleter keeps the static pool alive for as long as the dynamic one borrows from it.
    mDynamicPool.reset(new EagerBufferAllocator(BufferAllocator::Allocator::createRecurse(staticPool.get())),
                       [staticPool](BufferAllocator* pool) { delete pool; });
    mPlanCache = std::make_unique<ResizeCache<CachedPlan>>();
    mScheduler = std::make_unique<Scheduler>(*this, mPendingError);
    mInputConverter = std::make_unique<InputConverter>(*this);
}

CUDABackend::~CUDABackend() = default;

size_t CUDABackend::getBytes(const Tensor* tensor) const {
    DataType dtype{};
    return getDataType(tensor, getPrecision(), dtype).ok() ? getElementSize(dtype) : tensor->getType().bytes();
}

Execution* CUDABackend::onCreate(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs,
                                 const Op* op) {
    if (mPipeline != nullptr && mPipeline->computesOnlyIndices()) {
        return nullptr;
    }
    const CUDARuntime::DeviceGuard guard(*mRuntime);
    const auto creator = getCreators().find(op->type());
    Execution* execution = nullptr;
    if (mRuntime->isCreateError()) {
        traceFallback(op, mRuntime->getCreateError());
    } else if (creator == getCreators().end()) {
        traceFallback(op, "the backend has no op of this type");
    } else if (!isForcedToCpu(op)) {
        flatbuffers::FlatBufferBuilder builder;
        const Op* restored = mLoweringFixes != nullptr ? mLoweringFixes->restoreAttributes(op, builder) : op;
        execution = creator->second->onCreate(inputs, outputs, restored, this);
    }
    if (execution == nullptr) {
        // MNN's own scripts look for this message.
        MNN_PRINT("CUDABackend Don't support type %s\n", getOpLabel(op).c_str());
        return nullptr;
    }
    return execution == std::exchange(mRegisteredExecution, nullptr) ? execution : new FlushingExecution(execution);
}

void CUDABackend::attachPipeline(MNN::Schedule::PipelineInfo& pipeline) {
    mPipeline = std::make_unique<PipelineAdapter>(pipeline, this);
    mLoweringFixes = std::make_unique<LoweringFixes>(pipeline.second);
}

Tensor* CUDABackend::convertInput(Tensor* input, DataType floatType, bool needsValues) {
    return mInputConverter->convert(input, floatType, needsValues);
}

// The caller may replace a Module's input, which has a negative group, without a resize.
const std::vector<float>* CUDABackend::getExactValues(const Tensor* tensor) {
    const Block* block = TensorUtils::getDescribe(tensor)->group >= 0 ? findBlock(tensor) : nullptr;
    return block != nullptr && !block->exactValues.empty() ? &block->exactValues : nullptr;
}

void CUDABackend::recordOp(const std::shared_ptr<PlannedOp>& op, const Addresses& addresses) {
    mScheduler->recordOp(op, addresses);
}

bool CUDABackend::defer(const std::shared_ptr<PlannedOp>& op, const Addresses& addresses) {
    return mScheduler->defer(op, addresses);
}

Backend::MemObj* CUDABackend::onAcquire(const Tensor* tensor, StorageType storageType) {
    // An empty tensor gets an address too, or MNN would report an allocation failure.
    const size_t stored = realSize(tensor) * getBytes(tensor);
    const size_t bytes = roundUp(std::max<size_t>(stored, 1), MNN_MEMORY_ALIGN_DEFAULT);
    const auto& pool = storageType == STATIC ? mStaticPool : mDynamicPool;
    const auto usage = TensorUtils::getDescribe(tensor)->usage;
    const bool lastsUntilNextResize = mIsResizing && (storageType != STATIC || usage == Tensor::InsideDescribe::OUTPUT);
    const bool canAllocate = mRuntime->isOpen() && !(lastsUntilNextResize && mResizeFailure != NO_ERROR);
    MemChunk chunk = canAllocate ? pool->alloc(bytes, storageType == DYNAMIC_SEPERATE) : MemChunk();
    if (chunk.first != nullptr && stored > 0 && !canStage(tensor, stored, *mStaticPool)) {
        pool->free(std::exchange(chunk, {}));
    }
    if (chunk.first == nullptr) {
        if (!lastsUntilNextResize) {
            return nullptr;
        }
        failResize(OUT_OF_MEMORY);
    }
    const_cast<Tensor*>(tensor)->buffer().device = reinterpret_cast<uint64_t>(chunk.ptr());
    TensorUtils::getDescribeOrigin(tensor)->offset = static_cast<int>(chunk.second);
    // MNN would let later tensors overwrite a session's input, and an output that does so cannot be fused.
    const bool isInput = storageType == DYNAMIC_SEPERATE && usage == Tensor::InsideDescribe::INPUT;
    return new Block(pool, chunk, chunk.first != nullptr && !isInput);
}

bool CUDABackend::onClearBuffer() {
    if (mPipeline != nullptr) {
        mPipeline->resetInputCopies();
        mLoweringFixes->setMergeBarriers(true);
    }
    mScheduler->invalidate();
    mInputConverter->clear();
    mDynamicPool->release(true);
    mIsCleared = true;
    return true;
}

// onClearBuffer precedes every real resize. Session_Resize_Fix sends an empty one, which must change nothing.
void CUDABackend::onResizeBegin() {
    if (std::exchange(mIsCleared, false) && mPipeline != nullptr) {
        mLoweringFixes->setMergeBarriers(false);
        if (getFloatType(getPrecision()) != DataType::Float32) {
            promoteWideRangePaths(mPipeline->getCommands(), this, mPipeline->isModule());
        }
    }
    mIsResizing = true;
    mResizeFailure = NO_ERROR;
}

ErrorCode CUDABackend::onResizeEnd() {
    mIsResizing = false;
    const bool hasNewPlans = mPlanCache->endResize();
    static_cast<const CUDARuntimeWrapper*>(mOwner)->setShapeRecurs(!hasNewPlans && mResizeFailure == NO_ERROR);
    if (mResizeFailure != NO_ERROR) {
        mPendingError = NO_ERROR;
        return mResizeFailure;
    }
    if (mPipeline != nullptr) {
        mPipeline->collectTensors();
    }
    if (const Status status = mScheduler->prepare(); !status.ok()) {
        MNN_ERROR("CUDABackend: %s\n", status.reason.c_str());
        mPendingError = NO_EXECUTION;
    }
    return takeFailure();
}

void CUDABackend::onExecuteBegin() const {
    const ErrorCode status = mPipeline == nullptr || mPipeline->beginRun() ? takeFailure() : OUT_OF_MEMORY;
    if (mOwner->pCurrentStatus != status) {  // other threads read it
        mOwner->pCurrentStatus = status;
    }
    if (status == NO_ERROR) {
        mScheduler->beginRun();
    }
    mInputConverter->beginRun();
}

void CUDABackend::onExecuteEnd() const {
    mScheduler->endRun();
    if (mPipeline != nullptr) {
        mPipeline->endRun();
    }
}

void CUDABackend::onCopyBuffer(const Tensor* source, const Tensor* target) const {
    Scheduler::interrupt();
    Block* block = findBlock(target);
    const bool isTargetConstant = block != nullptr && TensorUtils::getDescribeOrigin(target)->getBackend() == this &&
                                  TensorUtils::getDescribe(target)->usage == Tensor::InsideDescribe::CONSTANT;
    const bool isConstant = isTargetConstant && !TensorUtils::getDescribe(source)->isMutable;
    if (block != nullptr) {
        block->exactValues.clear();
    }
    // MNN uploads the values that it has folded for a resize just before that begins.
    if ((isConstant || (isTargetConstant && mIsCleared)) && getFloatType(getPrecision()) != DataType::Float32) {
        keepExactValues(source, *block);
    }
    if (hasHostMirror(target)) {
        setHostMirror(const_cast<Tensor*>(target), nullptr);
    }
    if (const Status status = copyTensor(source, target); !status.ok()) {
        MNN_ERROR("CUDABackend: cannot copy a tensor: %s\n", status.reason.c_str());
        mPendingError = NO_EXECUTION;
        if (isConstant) {
            const_cast<Tensor*>(target)->buffer().device = 0;  // so that every op that needs it fails
        }
    } else if (isConstant) {
        mirrorIfSmall(source, target);
    }
}

// MNN calls this after a Module's run, and after it has downloaded a variable.
int CUDABackend::onSync(Tensor::MapType, bool toCpu, const Tensor*) {
    Scheduler::interrupt();
    return !toCpu || mRuntime->device_sync() ? takeFailure() : NO_EXECUTION;
}

}  // namespace MNN::CUDA
