// A caching allocator of device memory. It is thread-safe, because Modules on several threads may share one pool.
#pragma once

#include <mutex>

#include "core/BufferAllocator.hpp"
#include "core/runtime/CUDARuntime.hpp"

namespace MNN::CUDA::inline opgen {

class MemoryPool final : public BufferAllocator {
public:
    explicit MemoryPool(std::shared_ptr<CUDARuntime> runtime) : mPool(std::make_shared<Upstream>(std::move(runtime))) {}

    MemChunk alloc(size_t size, bool separate = false, size_t align = 0) override {
        const std::lock_guard<std::mutex> lock(mMutex);
        MemChunk chunk = mPool.alloc(size, separate, align);
        if (chunk.first == nullptr && mPool.totalSize() > 0) {
            mPool.release(false);  // cached free blocks may have exhausted device memory
            chunk = mPool.alloc(size, separate, align);
        }
        mTotalSize = mPool.totalSize();
        return chunk;
    }

    bool free(MemChunk chunk) override {
        const std::lock_guard<std::mutex> lock(mMutex);
        return mPool.free(chunk);
    }

    void release(bool allRelease = true) override {
        const std::lock_guard<std::mutex> lock(mMutex);
        mPool.release(allRelease);
        mTotalSize = mPool.totalSize();
    }

private:
    class Upstream final : public Allocator {
    public:
        explicit Upstream(std::shared_ptr<CUDARuntime> runtime) : mRuntime(std::move(runtime)) {}

        MemChunk onAlloc(size_t size, size_t) override {
            return MemChunk(mRuntime->alloc(size), 0);
        }

        void onRelease(MemChunk chunk) override {
            mRuntime->free(chunk.first);
        }

    private:
        std::shared_ptr<CUDARuntime> mRuntime;
    };

    std::mutex mMutex;
    EagerBufferAllocator mPool;
};

}  // namespace MNN::CUDA::inline opgen
