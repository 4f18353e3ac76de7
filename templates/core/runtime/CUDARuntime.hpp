// A device's stream, memory and transfers. Every call into the vendor's runtime is checked; a failure is logged and
// returned, and is never fatal.
#pragma once

#include <cuda_fp16.h>  // handwritten ops expect it
#include <cuda_runtime.h>

#include <cstddef>
#include <string>

// Tells generated ops that this is the generated core and not MNN's stock one.
#define MNN_OPGEN_CORE 1

// Handwritten ops put this after a launch. The backend checks for errors after each such op.
#define checkKernelErrors

enum MNNMemcpyKind_t {
    MNNMemcpyHostToDevice = 1,
    MNNMemcpyDeviceToHost = 2,
    MNNMemcpyDeviceToDevice = 3,
};

namespace MNN {

class CUDARuntime {
public:
    // Makes a runtime's device current on the calling thread, and on destruction restores the previous one.
    class DeviceGuard {
    public:
        explicit DeviceGuard(const CUDARuntime& runtime);
        DeviceGuard(const DeviceGuard&) = delete;
        ~DeviceGuard();

        bool ok() const {
            return mOk;
        }

    private:
        int mPreviousId = -1;  // negative if there is nothing to restore
        bool mOk = false;
    };

    // The constructors only query the device; `open` allocates its resources. The default is the first usable device.
    CUDARuntime();
    explicit CUDARuntime(int deviceId);

    // Why the device is not usable, or an empty string. It is valid until the process ends.
    const char* getCreateError() const;

    bool isCreateError() const {
        return *getCreateError() != '\0';
    }

    // Whether the vendor's runtime has begun to shut down. MNN's global executor is destroyed after that.
    static bool isExiting();

    bool open();
    bool isOpen() const;

    // Makes the device current on the calling thread, without restoring the previous one.
    bool activate() const;

    int device_id() const;
    const cudaDeviceProp& prop() const;

    // All runtimes of one device share a stream, because MNN passes tensors between them without synchronising. It is a
    // blocking stream, so it is ordered with the default stream, on which handwritten ops launch.
    cudaStream_t stream() const;

    // Returns null if the allocation fails.
    void* alloc(size_t bytes);
    void free(void* address);

    // Enqueued on the stream. On return, a host `source` may be reused, and a host `target` holds the data.
    bool memcpy(void* target, const void* source, size_t bytes, MNNMemcpyKind_t kind, bool sync = false);
    bool memset(void* target, int value, size_t bytes);
    bool device_sync();

    // Prints and clears the error of an earlier launch, if there is one.
    bool checkLaunches();

    // The launch configuration that handwritten ops expect.
    size_t threads_num() const {
        return 128;
    }

    size_t blocks_num(size_t threads) const {
        return (threads + threads_num() - 1) / threads_num();
    }

private:
    struct Device;

    std::string queryDevice();

    Device* mDevice = nullptr;
};

}  // namespace MNN
