#include "core/CUDABackend.hpp"

#include <utility>

#include "core/MemoryPool.hpp"
#include "core/adapter/LoweringFixes.hpp"
#include "core/executor/Autotuner.hpp"

#define MNN_USER_SET_DEVICE
#include <MNN/MNNSharedContext.h>

namespace MNN::CUDA {
namespace {

// Compared, never dereferenced. MNN constructs a Pipeline right after its backend, on the same thread.
thread_local const Backend* tLastCreatedBackend = nullptr;

// The context shares its field with the CPU backend's flags, which are small numbers.
const MNNDeviceContext* getDeviceContext(const BackendConfig* config) {
    const bool hasContext = config != nullptr && config->flags > 0xffff;
    return hasContext ? static_cast<const MNNDeviceContext*>(config->sharedContext) : nullptr;
}

class RuntimeFactory final : public RuntimeCreator {
public:
    Runtime* onCreate(const Backend::Info& info) const override {
        const MNNDeviceContext* context = getDeviceContext(info.user);
        auto runtime =
            context != nullptr ? std::make_shared<CUDARuntime>(context->deviceId) : std::make_shared<CUDARuntime>();
        if (runtime->isCreateError()) {
            MNN_ERROR("CUDARuntime: %s\n", runtime->getCreateError());
            return nullptr;
        }
        installDotProductShape();
        return new CUDARuntimeWrapper(std::move(runtime), info.user != nullptr ? *info.user : BackendConfig());
    }
};

}  // namespace

// With the check on, MNN tries the runtime before choosing it, and takes the CPU if there is no device.
extern "C" MNN_PUBLIC bool mnn_cuda_register() {
    static const bool registered = MNNInsertExtraRuntimeCreator(kForwardType, new RuntimeFactory, true);
    return registered;
}

// Returns why no device is usable, or an empty string.
extern "C" MNN_PUBLIC const char* mnn_cuda_get_device_error() {
    return CUDARuntime().getCreateError();
}

CUDARuntimeWrapper::CUDARuntimeWrapper(std::shared_ptr<CUDARuntime> runtime, const BackendConfig& config)
    : mConfig(config), mRuntime(std::move(runtime)) {
    if (const MNNDeviceContext* context = getDeviceContext(&config)) {
        mRuntimeByContext[context] = mRuntime;
    }
}

// An Executor has one Runtime for each forward type, and announces every further configuration here. Its device
// context may no longer exist when a backend is created from it, so the context's address identifies the device.
void CUDARuntimeWrapper::onReset(int, const BackendConfig* config, bool isExecutorConfig) {
    const std::lock_guard<std::mutex> lock(mMutex);
    if (const MNNDeviceContext* context = getDeviceContext(config)) {
        const auto runtime = std::make_shared<CUDARuntime>(context->deviceId);
        if (runtime->isCreateError()) {
            MNN_ERROR("CUDARuntime: %s\n", runtime->getCreateError());
        }
        mRuntimeByContext[context] = runtime;
        mRuntime = isExecutorConfig ? runtime : mRuntime;
    }
    if (isExecutorConfig && config != nullptr) {
        mConfig = *config;
    }
}

Backend* CUDARuntimeWrapper::onCreate(const BackendConfig* config, Backend*) const {
    const std::lock_guard<std::mutex> lock(mMutex);
    config = config != nullptr ? config : &mConfig;
    const auto entry = mRuntimeByContext.find(getDeviceContext(config));
    const auto& runtime = entry != mRuntimeByContext.end() ? entry->second : mRuntime;
    auto& staticPool = mStaticPools[runtime->device_id()];
    if (staticPool == nullptr) {
        staticPool = std::make_shared<MemoryPool>(runtime);
    }
    // MNN does not expect null here. If the device cannot be opened, every allocation fails instead.
    runtime->open();
    auto* backend = new CUDABackend(this, runtime, staticPool, *config);
    backend->setMetaPtr(pMeta);
    tLastCreatedBackend = backend;
    return backend;
}

// Pipeline's constructor is the only caller, and `info` is the first member of its PipelineInfo.
bool CUDARuntimeWrapper::onCheckInfo(Backend::Info& info) const {
    auto& pipeline = reinterpret_cast<MNN::Schedule::PipelineInfo&>(info);
    Backend* backend = pipeline.first.cache.first.get();
    if (backend == std::exchange(tLastCreatedBackend, nullptr)) {
        static_cast<CUDABackend*>(backend)->attachPipeline(pipeline);
    }
    return true;
}

// A resize passes the level 0, and an application's full collection 100.
void CUDARuntimeWrapper::onGabageCollect(int level) {
    if (mSkipsCollection.exchange(false) && level == 0) {
        return;
    }
    const std::lock_guard<std::mutex> lock(mMutex);
    for (const auto& [deviceId, pool] : mStaticPools) {
        pool->release(false);
    }
}

float CUDARuntimeWrapper::onGetMemoryInMB() {
    const std::lock_guard<std::mutex> lock(mMutex);
    size_t bytes = 0;
    for (const auto& [deviceId, pool] : mStaticPools) {
        bytes += pool->totalSize();
    }
    return static_cast<float>(bytes) / (1 << 20);
}

bool CUDARuntimeWrapper::onSetCache(const void* buffer, size_t size) {
    const std::lock_guard<std::mutex> lock(mMutex);
    return buffer == nullptr || Autotuner::get(*mRuntime).load(std::string(static_cast<const char*>(buffer), size));
}

std::pair<const void*, size_t> CUDARuntimeWrapper::onGetCache() {
    const std::lock_guard<std::mutex> lock(mMutex);
    mCache = Autotuner::get(*mRuntime).save();
    return {mCache.data(), mCache.size()};
}

}  // namespace MNN::CUDA
