// The runtime and backend that MNN drives. Names follow MNN's stock GPU backends, so that a
// handwritten op compiles and registers against this core as it does against those.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "MNN_generated.h"
#include "core/Backend.hpp"
#include "core/BufferAllocator.hpp"
#include "core/Execution.hpp"
#include "core/Macro.h"
#include "core/Schedule.hpp"
#include "core/TensorUtils.hpp"
#include "core/runtime/CUDARuntime.hpp"

namespace MNN::CUDA {

inline namespace opgen {
class InputConverter;
class LoweringFixes;
class PipelineAdapter;
class Scheduler;
template <typename Value>
class ResizeCache;
struct CachedPlan;
struct PlannedOp;
struct Status;
enum class DataType;
}  // namespace opgen

constexpr MNNForwardType kForwardType = MNN_FORWARD_CUDA;

class CUDARuntimeWrapper final : public Runtime {
public:
    CUDARuntimeWrapper(std::shared_ptr<CUDARuntime> runtime, const BackendConfig& config);

    Backend* onCreate(const BackendConfig* config, Backend* origin) const override;
    void onReset(int threadCount, const BackendConfig* config, bool isExecutorConfig) override;
    bool onCheckInfo(Backend::Info& info) const override;
    void onGabageCollect(int level) override;
    float onGetMemoryInMB() override;
    bool onSetCache(const void* buffer, size_t size) override;
    std::pair<const void*, size_t> onGetCache() override;

    CompilerType onGetCompilerType() const override {
        return Compiler_Loop;
    }

    // MNN collects free memory after each resize. If shapes alternate, the next resize would allocate it again.
    void setShapeRecurs(bool recurs) const {
        mSkipsCollection = recurs;
    }

private:
    mutable std::atomic<bool> mSkipsCollection{false};
    mutable std::mutex mMutex;              // guards the remaining members
    BackendConfig mConfig;                  // for backends that are created without one
    std::shared_ptr<CUDARuntime> mRuntime;  // for backends that are created without a device context
    std::map<const void*, std::shared_ptr<CUDARuntime>> mRuntimeByContext;
    mutable std::map<int, std::shared_ptr<BufferAllocator>> mStaticPools;  // by device ID
    std::string mCache;
};

class CUDABackend final : public Backend {
public:
    class Creator {
    public:
        virtual ~Creator() = default;

        // Returns null to leave the op to the CPU.
        virtual Execution* onCreate(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs,
                                    const Op* op, Backend* backend) const = 0;
    };

    // The first creator for a type wins.
    static bool addCreator(OpType type, Creator* creator);

    // Elements stored on the device, padding included.
    static size_t realSize(const Tensor* tensor);

    CUDABackend(const Runtime* owner, std::shared_ptr<CUDARuntime> runtime,
                const std::shared_ptr<BufferAllocator>& staticPool, const BackendConfig& config);
    ~CUDABackend() override;

    Execution* onCreate(const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs, const Op* op) override;
    MemObj* onAcquire(const Tensor* tensor, StorageType storageType) override;
    bool onClearBuffer() override;
    void onResizeBegin() override;
    ErrorCode onResizeEnd() override;
    void onExecuteBegin() const override;
    void onExecuteEnd() const override;
    void onCopyBuffer(const Tensor* source, const Tensor* target) const override;
    int onSync(Tensor::MapType type, bool toCpu, const Tensor* tensor) override;

    const Runtime* getRuntime() override {
        return mOwner;
    }

    CUDARuntime* getCUDARuntime() const {
        return mRuntime.get();
    }

    BufferAllocator* getBufferPool() const {
        return mDynamicPool.get();
    }

    BufferAllocator* getStaticBufferPool() const {
        return mStaticPool.get();
    }

    // A BackendConfig::PrecisionMode.
    int getPrecision() const {
        return mConfig.precision;
    }

    bool useFp16() const {
        return mConfig.precision == BackendConfig::Precision_Low;
    }

    BackendConfig::MemoryMode getMemoryMode() const {
        return mConfig.memory;
    }

    // Bytes per stored element.
    size_t getBytes(const Tensor* tensor) const;

    void attachPipeline(MNN::Schedule::PipelineInfo& pipeline);

    // The remaining members are for generated ops, and have stubs in glue/Core.hpp.
    void* getStream() const {
        return mRuntime->stream();
    }

    // Returns `input`, or a copy of it on this backend's device with floats stored as `floatType`. At a resize only the
    // address is needed, and `needsValues` is false.
    Tensor* convertInput(Tensor* input, DataType floatType, bool needsValues);

    // Returns the fp32 values of a dense constant that is stored in 16 bits, or null. Large matrices have none.
    static const std::vector<float>* getExactValues(const Tensor* tensor);

    ResizeCache<CachedPlan>* getPlanCache() const {
        return mPlanCache.get();
    }

    // Tells the backend that `execution` defers its launches to it.
    void registerExecution(const Execution* execution) {
        mRegisteredExecution = execution;
    }

    // Lets the backend prepare for the run that follows a resize.
    void recordOp(const std::shared_ptr<PlannedOp>& op, const std::vector<void*>& addresses);

    // True if the backend will run `op` later, as part of a graph.
    bool defer(const std::shared_ptr<PlannedOp>& op, const std::vector<void*>& addresses);

    // Reports, once, that a copy or a deferred op has failed.
    ErrorCode takeFailure() const {
        return mPendingError.exchange(NO_ERROR);
    }

    // Lets MNN finish the resize, which then fails. After one that stops halfway, MNN would keep
    // tensors whose memory is gone, and crash on those of the CPU.
    ErrorCode failResize(ErrorCode code) {
        mResizeFailure = mResizeFailure != NO_ERROR ? mResizeFailure : code;
        return mIsResizing ? NO_ERROR : code;
    }

private:
    // A copy to the host or to a caller's device pointer is complete on return. Others are enqueued on the stream.
    // A finite, nonzero value is clamped to the range of the target's type.
    Status copyTensor(const Tensor* source, const Tensor* target) const;

    const Runtime* mOwner;
    std::shared_ptr<CUDARuntime> mRuntime;
    std::shared_ptr<BufferAllocator> mStaticPool;
    std::shared_ptr<BufferAllocator> mDynamicPool;
    BackendConfig mConfig;

    // A failure in a call that cannot return an error to MNN. The next call that can reports it.
    mutable std::atomic<ErrorCode> mPendingError{NO_ERROR};

    bool mIsCleared = false;  // since the last resize
    bool mIsResizing = false;
    ErrorCode mResizeFailure = NO_ERROR;

    const Execution* mRegisteredExecution = nullptr;
    std::unique_ptr<ResizeCache<CachedPlan>> mPlanCache;
    std::unique_ptr<Scheduler> mScheduler;
    std::unique_ptr<InputConverter> mInputConverter;
    std::unique_ptr<PipelineAdapter> mPipeline;     // null if the backend is driven directly
    std::unique_ptr<LoweringFixes> mLoweringFixes;  // null if mPipeline is
};

template <class T>
class CUDACreatorRegister {
public:
    explicit CUDACreatorRegister(OpType type) {
        static T creator;
        CUDABackend::addCreator(type, &creator);
    }
};

}  // namespace MNN::CUDA
