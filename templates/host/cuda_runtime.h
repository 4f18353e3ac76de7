// The host emulator: the subset of CUDA that a C++ compiler needs to build and run generated sources with no GPU. A
// launch runs synchronously, block by block, on the calling thread. See simt.cpp and runtime.cpp.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(8) uint2 {
    uint32_t x, y;
};

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

enum cudaError_t {
    cudaSuccess,
    cudaErrorMemoryAllocation,
    cudaErrorNoDevice,
    cudaErrorInvalidConfiguration,
    cudaErrorMisalignedAddress,
    cudaErrorPartialBarrier,
    cudaErrorSharedMemory,
    cudaErrorShuffleWidth,
    cudaErrorNoKernelImageForDevice,
    cudaErrorIllegalAddress,
};

using cudaStream_t = struct HostStream*;

namespace simt {

struct Index {
    unsigned x;
};

struct Launch {
    unsigned blockCount;
    unsigned blockSize;
    unsigned sharedBytes;
    void (*function)(const void*);
    const void* argument;
    size_t argumentBytes;
};

// The target of OPGEN_FUNCTION_ADDRESS: a Launch whose grid and argument are not set yet.
template <typename Params, void (*Entry)(Params)>
inline constexpr Launch kFunction = {
    0, 0, 0, [](const void* argument) { Entry(*static_cast<const Params*>(argument)); }, nullptr, sizeof(Params)};

void submitLaunch(const Launch& launch, cudaStream_t stream);
void runLaunch(const Launch& launch);
void syncThreads(int barrierId);
uint64_t shuffleXor(uint64_t value, unsigned laneMask, unsigned width);
void* getStaticShared(const void* key, size_t bytes);

// Returns the current block's instance of T. A macro cannot get the size of the declaration that follows it, so
// generator/toolchain/host_emulator.py rewrites each __shared__ declaration into a call of this function.
template <typename T>
T& shared() {
    static_assert(alignof(T) <= alignof(uint4));
    static char key;
    return *static_cast<T*>(getStaticShared(&key, sizeof(T)));
}

// A warp-collective operation. Each of the 32 lanes passes `operand` and gets the operands of all lanes, which are
// valid until endWarpOp.
const void* const* beginWarpOp(const void* operand);
void endWarpOp();

template <typename Compute>
void runWarpOp(const void* operand, Compute compute) {
    compute(beginWarpOp(operand));
    endWarpOp();
}

void completeCopies(unsigned pendingGroups);

// Records `error` for cudaGetLastError, and returns it.
cudaError_t setLastError(cudaError_t error);

}  // namespace simt

extern __thread simt::Index threadIdx;
extern __thread simt::Index blockIdx;
extern __thread simt::Index gridDim;
extern __thread int warpSize;

#define OPGEN_LAUNCH(entry, blocks, threads, shared, stream, params)                                                \
    simt::submitLaunch(                                                                                             \
        {blocks, threads, shared, [](const void* argument) { entry(*static_cast<decltype(&(params))>(argument)); }, \
         &(params), sizeof(params)},                                                                                \
        stream)

// Requires that `Params`, the type of the kernel's parameter, is in scope.
#define OPGEN_FUNCTION_ADDRESS(entry) (&simt::kFunction<Params, entry>)

#define __syncthreads() simt::syncThreads(__COUNTER__)

template <typename T>
T __shfl_xor_sync(unsigned, T value, int laneMask, int width = warpSize) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    bits = simt::shuffleXor(bits, laneMask, width);
    std::memcpy(&value, &bits, sizeof(T));
    return value;
}

inline uint32_t __umulhi(uint32_t a, uint32_t b) {
    return static_cast<uint32_t>(static_cast<uint64_t>(a) * b >> 32);
}

// Threads are cooperative fibers, so a plain addition is atomic.
inline int atomicAdd(int* address, int value) {
    *address += value;
    return *address - value;
}

inline uint32_t atomicInc(uint32_t* address, uint32_t limit) {
    const uint32_t value = *address;
    *address = value >= limit ? 0 : value + 1;
    return value;
}

inline void __threadfence() {}

inline float rsqrtf(float value) {
    return 1.0f / sqrtf(value);
}

#define __expf(value) expf(value)
#define __logf(value) logf(value)

// Newton's method on erfc, which stays accurate for |value| near 1. It converges from below.
inline float erfinvf(float value) {
    const double complement = 1.0 - fabs(value);
    if (!(complement > 0)) {
        return complement == 0 ? value * INFINITY : NAN;
    }
    double root = 0;
    for (int iteration = 0; iteration < 30; ++iteration) {
        root += (erfc(root) - complement) * exp(root * root) / M_2_SQRTPI;
    }
    return static_cast<float>(copysign(root, value));
}

using cudaEvent_t = struct HostEvent*;
using cudaGraph_t = struct HostGraph*;
using cudaGraphExec_t = cudaGraph_t;
using cudaGraphNode_t = struct HostGraphNode*;
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaDeviceAttr { cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
constexpr unsigned cudaEventDisableTiming = 2;

struct cudaDeviceProp {
    char name[32];
    int multiProcessorCount;
    size_t sharedMemPerBlockOptin;
    int major;
    int minor;
};

struct cudaFuncAttributes {
    int ptxVersion;
};

struct dim3 {
    unsigned x;

    dim3(unsigned extent = 1) : x(extent) {}
};

struct cudaKernelNodeParams {
    void* func;
    dim3 gridDim;
    dim3 blockDim;
    unsigned sharedMemBytes;
    void** kernelParams;
};

cudaError_t getHostFuncAttributes(cudaFuncAttributes* attributes);

template <typename Entry>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Entry) {
    return getHostFuncAttributes(attributes);
}

template <typename Entry>
cudaError_t cudaFuncSetAttribute(Entry, cudaFuncAttribute, int) {
    return cudaSuccess;
}

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMalloc(void** address, size_t bytes);
cudaError_t cudaFree(void* address);
cudaError_t cudaMallocHost(void** address, size_t bytes);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags);
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                   size_t dependencyCount, const cudaKernelNodeParams* params);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, void* node, char* log,
                                 size_t logBytes);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

#include "ptx.h"
