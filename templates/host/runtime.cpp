// Emulates the runtime API on host memory. Tests configure devices and inject failures with these variables:
// - CUDA_VISIBLE_DEVICES= (empty) hides every device, as with the real runtime.
// - MNN_OPGEN_HOST_DEVICES=80,90 lists the devices' compute capabilities. Kernels need 80 or higher.
// - MNN_OPGEN_HOST_MEMORY=BYTES limits the total memory of all devices.
// - MNN_OPGEN_HOST_MULTIPROCESSORS=132 sets the count for which planners size their launches. The default is 4.
// - MNN_OPGEN_HOST_BROKEN=1 makes every launch fail.
#include <chrono>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <sstream>
#include <utility>
#include <vector>

#include "cuda_runtime.h"

struct HostGraphNode {
    simt::Launch launch;
    std::vector<char> argument;
};

struct HostGraph {
    std::list<HostGraphNode> nodes;  // each node depends on its predecessor
};

struct HostStream {
    int device;
};

struct HostEvent {
    std::chrono::steady_clock::time_point time;
};

namespace {

constexpr int kPtxVersion = 80;
constexpr int kMaxSharedBytes = 227 << 10;

thread_local cudaError_t gLastError = cudaSuccess;
thread_local int gCurrentDevice = 0;

struct Allocation {
    size_t bytes;
    int device;
};

// Never destroyed, so that it outlives MNN's global executor.
struct DeviceMemory {
    std::mutex mutex;
    std::map<char*, Allocation> allocations;
    size_t usedBytes = 0;
}& gMemory = *new DeviceMemory;

const std::vector<int>& getCapabilities() {
    static const auto& capabilities = *[] {
        auto* list = new std::vector<int>;
        const char* variable = std::getenv("MNN_OPGEN_HOST_DEVICES");
        std::istringstream entries(variable != nullptr ? variable : std::to_string(kPtxVersion));
        for (std::string entry; std::getline(entries, entry, ',');) {
            list->push_back(std::stoi(entry));
        }
        return list;
    }();
    return capabilities;
}

// Whether any pointer-sized word of the kernel's argument points into another device's memory.
bool accessesOtherDevice(const simt::Launch& launch) {
    const std::lock_guard<std::mutex> lock(gMemory.mutex);
    for (size_t offset = 0; offset + sizeof(char*) <= launch.argumentBytes; offset += sizeof(char*)) {
        char* address = nullptr;
        std::memcpy(&address, static_cast<const char*>(launch.argument) + offset, sizeof(address));
        if (auto entry = gMemory.allocations.upper_bound(address); entry != gMemory.allocations.begin()) {
            const auto& [start, allocation] = *--entry;
            if (address < start + allocation.bytes && allocation.device != gCurrentDevice) {
                return true;
            }
        }
    }
    return false;
}

size_t getMemoryLimit() {
    const char* limit = std::getenv("MNN_OPGEN_HOST_MEMORY");
    return limit != nullptr ? std::strtoull(limit, nullptr, 10) : SIZE_MAX;
}

}  // namespace

cudaError_t simt::setLastError(cudaError_t error) {
    return gLastError = error;
}

void simt::submitLaunch(const Launch& launch, cudaStream_t stream) {
    if (std::getenv("MNN_OPGEN_HOST_BROKEN") != nullptr || (stream != nullptr && stream->device != gCurrentDevice)) {
        setLastError(cudaErrorInvalidConfiguration);
    } else if (getCapabilities().size() > 1 && accessesOtherDevice(launch)) {
        setLastError(cudaErrorIllegalAddress);
    } else {
        runLaunch(launch);
    }
}

cudaError_t cudaGetLastError() {
    return std::exchange(gLastError, cudaSuccess);
}

const char* cudaGetErrorString(cudaError_t error) {
    static const char* const kMessages[] = {
        "no error",
        "out of memory",
        "no device is detected",
        "invalid launch configuration",
        "misaligned address",
        "only part of a block reached a barrier or shuffle",
        "a block's shared memory exceeds the device limit",
        "shuffle width is not a power of two up to warpSize",
        "no kernel image is available for execution on the device",
        "a kernel accessed the memory of another device",
    };
    return kMessages[error];
}

cudaError_t cudaGetDeviceCount(int* count) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    *count = visible != nullptr && *visible == '\0' ? 0 : static_cast<int>(getCapabilities().size());
    return *count == 0 ? simt::setLastError(cudaErrorNoDevice) : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    // With only 4 multiprocessors, small tests reach the code paths that large tensors reach on a GPU.
    const char* multiprocessors = std::getenv("MNN_OPGEN_HOST_MULTIPROCESSORS");
    *properties = {"host emulator", multiprocessors != nullptr ? std::max(std::stoi(multiprocessors), 1) : 4,
                   kMaxSharedBytes, getCapabilities()[device] / 10, getCapabilities()[device] % 10};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
    *value = kMaxSharedBytes;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
    *device = gCurrentDevice;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    gCurrentDevice = device;
    return cudaSuccess;
}

cudaError_t getHostFuncAttributes(cudaFuncAttributes* attributes) {
    attributes->ptxVersion = kPtxVersion;
    return getCapabilities()[gCurrentDevice] < kPtxVersion ? simt::setLastError(cudaErrorNoKernelImageForDevice)
                                                           : cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
    const std::lock_guard<std::mutex> lock(gMemory.mutex);
    if (gMemory.usedBytes + bytes > getMemoryLimit() || cudaMallocHost(address, bytes) != cudaSuccess) {
        return simt::setLastError(cudaErrorMemoryAllocation);
    }
    gMemory.allocations[static_cast<char*>(*address)] = {bytes, gCurrentDevice};
    gMemory.usedBytes += bytes;
    return cudaSuccess;
}

// Plug-in tests load these three functions through ctypes.
extern "C" __attribute__((visibility("default"))) size_t simt_device_bytes() {
    const std::lock_guard<std::mutex> lock(gMemory.mutex);
    return gMemory.usedBytes;
}

extern "C" __attribute__((visibility("default"))) int simt_get_allocating_device(char* address) {
    const std::lock_guard<std::mutex> lock(gMemory.mutex);
    return std::prev(gMemory.allocations.upper_bound(address))->second.device;
}

extern "C" __attribute__((visibility("default"))) int simt_get_current_device() {
    return gCurrentDevice;
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
    if (posix_memalign(address, 256, bytes) != 0) {
        return simt::setLastError(cudaErrorMemoryAllocation);
    }
    std::memset(*address, 0xff, bytes);  // NaN in every float type
    return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
    const std::lock_guard<std::mutex> lock(gMemory.mutex);
    gMemory.usedBytes -= gMemory.allocations[static_cast<char*>(address)].bytes;
    gMemory.allocations.erase(static_cast<char*>(address));
    std::free(address);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind, cudaStream_t) {
    std::memcpy(target, source, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t) {
    std::memset(target, value, bytes);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
    *stream = new HostStream{gCurrentDevice};
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
    *event = new HostEvent;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
    event->time = std::chrono::steady_clock::now();
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t) {
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
    *graph = new HostGraph;
    return cudaSuccess;
}

// Only linear graphs are emulated.
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                   size_t dependencyCount, const cudaKernelNodeParams* params) {
    if (graph->nodes.empty() ? dependencyCount != 0 : dependencyCount != 1 || *dependencies != &graph->nodes.back()) {
        return simt::setLastError(cudaErrorInvalidConfiguration);
    }
    simt::Launch launch = *static_cast<const simt::Launch*>(params->func);
    launch.blockCount = params->gridDim.x;
    launch.blockSize = params->blockDim.x;
    launch.sharedBytes = params->sharedMemBytes;
    const auto* argument = static_cast<const char*>(params->kernelParams[0]);
    *node = &graph->nodes.emplace_back(HostGraphNode{launch, {argument, argument + launch.argumentBytes}});
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, void*, char*, size_t) {
    *executable = new HostGraph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    for (auto& [launch, argument] : executable->nodes) {
        launch.argument = argument.data();
        simt::submitLaunch(launch, stream);
    }
    return gLastError;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return cudaGraphDestroy(executable);
}
