#include "core/runtime/CUDARuntime.hpp"

#include <MNN/MNNDefine.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#if OPGEN_NVIDIA

#if __has_include(<dlfcn.h>)
#include <dlfcn.h>
#endif
#endif

#include "core/ConvertKernels.hpp"

#define CHECKED(call) checkResult(call, #call)

namespace MNN {
namespace {

// Transfers use a ring of pinned staging buffers, so that the host copy of one overlaps the DMA of the next.
constexpr size_t kStagingBytes = size_t{1} << 20;
constexpr size_t kStagingCount = 4;

std::atomic<bool> gExiting{false};

// Also clears the runtime's last error, which the next launch would otherwise report.
std::string consumeError(const std::string& context, cudaError_t error) {
    static_cast<void>(cudaGetLastError());
    return context + ": " + cudaGetErrorString(error);
}

bool checkResult(cudaError_t error, const char* call) {
    if (error != cudaSuccess) {
        MNN_ERROR("CUDARuntime: %s\n", consumeError(std::string(call) + " failed", error).c_str());
    }
    return error == cudaSuccess;
}

// Whether the calling thread has a context on its current device. Restoring a device that has none would create one,
// which allocates hundreds of MiB.
bool hasCurrentContext() {
#if OPGEN_NVIDIA
#if __has_include(<dlfcn.h>)
    static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (void* context = nullptr; driver != nullptr) {
        static const auto getContext = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
        return getContext(&context) == 0 && context != nullptr;
    }
#endif
#endif
    return true;
}

// Fails if the library has no code that the current device can run.
cudaError_t getKernelAttributes(cudaFuncAttributes& attributes) {
    return cudaFuncGetAttributes(&attributes, CUDA::getConvertKernels()->prepare(0).address);
}
#if OPGEN_TENSOR_CORES

void warnIfCodeIsOutdated(const cudaDeviceProp& properties) {
    // Tensor cores need code for sm_80, and wgmma and programmatic dependent launch code for sm_90.
    const int fastestVersion = std::min(properties.major, 9) * 10;
    cudaFuncAttributes attributes{};
    if (fastestVersion >= 80 && CHECKED(getKernelAttributes(attributes)) && attributes.ptxVersion < fastestVersion) {
        MNN_ERROR("CUDARuntime: warning: %s runs code for sm_%d, which lacks its fastest kernels; build for sm_%d%d\n",
                  properties.name, attributes.ptxVersion, properties.major, properties.minor);
    }
}
#endif

}  // namespace

// Never destroyed.
struct CUDARuntime::Device {
    struct StagingSlot {
        void* memory = nullptr;
        cudaEvent_t copyDone = nullptr;
    };

    int id = 0;
    cudaDeviceProp properties{};
    std::string error;  // why the device is unusable, or empty
    cudaStream_t stream = nullptr;
    std::mutex mutex;  // guards open() and the staging buffers
    StagingSlot staging[kStagingCount];
    size_t nextStaging = 0;
    std::atomic<bool> isOpen{false};

    bool upload(char* target, const char* source, size_t bytes) {
        const std::lock_guard<std::mutex> lock(mutex);
        for (size_t offset = 0; offset < bytes; offset += kStagingBytes) {
            const StagingSlot& slot = staging[nextStaging++ % kStagingCount];
            const size_t size = std::min(kStagingBytes, bytes - offset);
            if (!CHECKED(cudaEventSynchronize(slot.copyDone))) {
                return false;
            }
            std::memcpy(slot.memory, source + offset, size);
            if (!CHECKED(cudaMemcpyAsync(target + offset, slot.memory, size, cudaMemcpyHostToDevice, stream)) ||
                !CHECKED(cudaEventRecord(slot.copyDone, stream))) {
                return false;
            }
        }
        return true;
    }

    bool download(char* target, const char* source, size_t bytes) {
        const std::lock_guard<std::mutex> lock(mutex);
        const auto getSlot = [&](size_t offset) { return staging[offset / kStagingBytes % kStagingCount]; };
        size_t enqueued = 0;
        for (size_t offset = 0; offset < bytes; offset += kStagingBytes) {
            for (; enqueued < std::min(bytes, offset + kStagingCount * kStagingBytes); enqueued += kStagingBytes) {
                const StagingSlot slot = getSlot(enqueued);
                const size_t size = std::min(kStagingBytes, bytes - enqueued);
                if (!CHECKED(cudaMemcpyAsync(slot.memory, source + enqueued, size, cudaMemcpyDeviceToHost, stream)) ||
                    !CHECKED(cudaEventRecord(slot.copyDone, stream))) {
                    return false;
                }
            }
            if (!CHECKED(cudaEventSynchronize(getSlot(offset).copyDone))) {
                return false;
            }
            std::memcpy(target + offset, getSlot(offset).memory, std::min(kStagingBytes, bytes - offset));
        }
        return true;
    }
};

CUDARuntime::DeviceGuard::DeviceGuard(const CUDARuntime& runtime) {
    int currentId = 0;
    if (runtime.isCreateError() || !CHECKED(cudaGetDevice(&currentId))) {
        return;
    }
    if (currentId != runtime.device_id() && hasCurrentContext()) {
        mPreviousId = currentId;
    }
    mOk = currentId == runtime.device_id() || runtime.activate();
}

CUDARuntime::DeviceGuard::~DeviceGuard() {
    if (mPreviousId >= 0) {
        CHECKED(cudaSetDevice(mPreviousId));
    }
}

CUDARuntime::CUDARuntime() : CUDARuntime(0) {
    int count = 0;
    if (isCreateError() && cudaGetDeviceCount(&count) != cudaSuccess) {
        static_cast<void>(cudaGetLastError());  // getCreateError() of device 0 reports the cause
    }
    for (int deviceId = 1; isCreateError() && deviceId < count; ++deviceId) {
        if (const CUDARuntime other(deviceId); !other.isCreateError()) {
            mDevice = other.mDevice;
        }
    }
}

CUDARuntime::CUDARuntime(int deviceId) {
    static std::mutex mutex;
    static auto& devices = *new std::map<int, Device>;
    const std::lock_guard<std::mutex> lock(mutex);
    const auto [entry, isNew] = devices.try_emplace(deviceId);
    mDevice = &entry->second;
    if (isNew) {
        mDevice->id = deviceId;
        mDevice->error = queryDevice();
    }
}

// Reads the device's properties. Returns why it is not usable, or an empty string.
std::string CUDARuntime::queryDevice() {
    const std::string label = "device " + std::to_string(mDevice->id);
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
        return consumeError("cudaGetDeviceCount failed", error);
    }
    if (mDevice->id < 0 || mDevice->id >= count) {
        return label + " does not exist; the device count is " + std::to_string(count);
    }
    cudaDeviceProp& properties = mDevice->properties;
    if (const cudaError_t error = cudaGetDeviceProperties(&properties, mDevice->id); error != cudaSuccess) {
        return consumeError("cannot query " + label, error);
    }
    // The query below creates a context, and MNN probes the default device even if it then runs on another.
    if (CUDA::isCompiledFor(properties.major, properties.minor)) {
        return {};
    }
    const DeviceGuard guard(*this);
    cudaFuncAttributes attributes{};
    if (const cudaError_t error = getKernelAttributes(attributes); error != cudaSuccess) {
        return consumeError("cannot load kernels on " + label + ", " + properties.name, error) +
               "; build for its architecture with --arch, or with CMake's list of architectures";
    }
    return guard.ok() ? "" : "cannot select " + label;
}

const char* CUDARuntime::getCreateError() const {
    return mDevice->error.c_str();
}

bool CUDARuntime::isExiting() {
    return gExiting;
}

bool CUDARuntime::open() {
    const std::lock_guard<std::mutex> lock(mDevice->mutex);
    const DeviceGuard guard(*this);
    if (!guard.ok()) {
        return false;
    }
    if (mDevice->stream == nullptr) {
        if (!CHECKED(cudaStreamCreateWithFlags(&mDevice->stream, 0))) {
            return false;
        }
        // Registered after the vendor's runtime is initialised, so it runs before that runtime's exit handler.
        std::atexit([] { gExiting = true; });
#if OPGEN_TENSOR_CORES
        warnIfCodeIsOutdated(prop());
#endif
    }
    for (Device::StagingSlot& slot : mDevice->staging) {
        if ((slot.memory == nullptr && !CHECKED(cudaMallocHost(&slot.memory, kStagingBytes))) ||
            (slot.copyDone == nullptr && !CHECKED(cudaEventCreateWithFlags(&slot.copyDone, cudaEventDisableTiming)))) {
            return false;
        }
    }
    mDevice->isOpen = true;
    return true;
}

bool CUDARuntime::isOpen() const {
    return mDevice->isOpen;
}

bool CUDARuntime::activate() const {
    return CHECKED(cudaSetDevice(mDevice->id));
}

int CUDARuntime::device_id() const {
    return mDevice->id;
}

const cudaDeviceProp& CUDARuntime::prop() const {
    return mDevice->properties;
}

cudaStream_t CUDARuntime::stream() const {
    return mDevice->stream;
}

void* CUDARuntime::alloc(size_t bytes) {
    void* address = nullptr;
    const DeviceGuard guard(*this);
    return guard.ok() && CHECKED(cudaMalloc(&address, bytes)) ? address : nullptr;
}

void CUDARuntime::free(void* address) {
    if (gExiting) {
        return;
    }
    if (const DeviceGuard guard(*this); guard.ok()) {
        CHECKED(cudaFree(address));
    }
}

bool CUDARuntime::memcpy(void* target, const void* source, size_t bytes, MNNMemcpyKind_t kind, bool sync) {
    const DeviceGuard guard(*this);
    if (!guard.ok()) {
        return false;
    }
    switch (kind) {
        case MNNMemcpyHostToDevice:
            return mDevice->upload(static_cast<char*>(target), static_cast<const char*>(source), bytes);
        case MNNMemcpyDeviceToHost:
            return mDevice->download(static_cast<char*>(target), static_cast<const char*>(source), bytes);
        default:
            return CHECKED(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, stream())) &&
                   (!sync || device_sync());
    }
}

bool CUDARuntime::memset(void* target, int value, size_t bytes) {
    const DeviceGuard guard(*this);
    return guard.ok() && CHECKED(cudaMemsetAsync(target, value, bytes, stream()));
}

bool CUDARuntime::device_sync() {
    // The event also waits for work on the default stream.
    const std::lock_guard<std::mutex> lock(mDevice->mutex);
    const cudaEvent_t copyDone = mDevice->staging[0].copyDone;
    const DeviceGuard guard(*this);
    return guard.ok() && CHECKED(cudaEventRecord(copyDone, stream())) && CHECKED(cudaEventSynchronize(copyDone));
}

bool CUDARuntime::checkLaunches() {
    return checkResult(cudaGetLastError(), "a launch");
}

}  // namespace MNN
