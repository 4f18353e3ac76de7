// Runs a block's threads as fibers. A fiber runs consecutive threads until one blocks, so a kernel without barriers
// costs one context switch per block. Blocks, warps and lanes run in random order, which is reshuffled at each barrier.
// Each warp runs as far ahead of the others as synchronisation allows.
#undef _FORTIFY_SOURCE  // the fortified longjmp rejects a switch of stacks

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "cuda_runtime.h"

#ifdef SIMT_SANITIZE
#include <sanitizer/common_interface_defs.h>

// AddressSanitizer intercepts libc's setjmp and longjmp, and clears the stack's red zones at each switch, slowly.
#define SAVE_CONTEXT(context) __builtin_setjmp(reinterpret_cast<void**>(context))
#define RESUME_CONTEXT(context) __builtin_longjmp(reinterpret_cast<void**>(context), 1)
#else
#define SAVE_CONTEXT(context) _setjmp(context)
#define RESUME_CONTEXT(context) _longjmp(context, 1)
#define __sanitizer_start_switch_fiber(save, bottom, size) static_cast<void>(save)
#define __sanitizer_finish_switch_fiber(save, bottom, size) static_cast<void>(save)

// Kernels are compiled with -fsanitize=alignment, so that a misaligned access fails as it does on a GPU.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) {
    simt::setLastError(cudaErrorMisalignedAddress);
}
#endif

__thread simt::Index threadIdx;
__thread simt::Index blockIdx;
__thread simt::Index gridDim;
__thread int warpSize = 32;

namespace simt {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr unsigned kMmaWarpSize = 32;
constexpr uint4 kPoison = {~0u, ~0u, ~0u, ~0u};  // NaN in every float type

thread_local unsigned gSeed = 0;
thread_local size_t gMaxSharedBytes = SIZE_MAX;
thread_local std::minstd_rand gRandom;

// Unlike std::shuffle, this gives the same permutation with every C++ standard library.
std::vector<unsigned> makePermutation(unsigned count) {
    std::vector<unsigned> values(count);
    std::iota(values.begin(), values.end(), 0);
    for (; count > 1; --count) {
        std::swap(values[count - 1], values[uint64_t{gRandom()} * count >> 31]);
    }
    return values;
}

struct Fiber {
    jmp_buf context;
    std::unique_ptr<char[]> stack;
    const void* stackBottom = nullptr;
    size_t stackBytes = 0;
};

using Fibers = std::vector<Fiber*>;

// __builtin_longjmp must not be in the same function as its __builtin_setjmp.
[[gnu::noinline, gnu::no_sanitize_address]] void resumeFiber(Fiber& fiber) {
    RESUME_CONTEXT(fiber.context);
}

// Not inlined: setjmp would pessimise the caller.
[[gnu::noinline, gnu::no_sanitize_address]] void switchFiber(Fiber& from, Fiber& to) {
    void* fakeStack = nullptr;
    if (SAVE_CONTEXT(from.context) == 0) {
        __sanitizer_start_switch_fiber(&fakeStack, to.stackBottom, to.stackBytes);
        resumeFiber(to);
    }
    __sanitizer_finish_switch_fiber(fakeStack, nullptr, nullptr);
}

class Scheduler {
public:
    static Scheduler& getInstance() {
        static thread_local Scheduler scheduler;
        return scheduler;
    }

    // Returns false on a deadlock: some threads are still blocked when all others have finished.
    bool runBlock(unsigned blockSize, void (*function)(const void*), const void* argument) {
        mFunction = function;
        mArgument = argument;
        mBlockSize = blockSize;
        mStartedCount = mFinishedCount = 0;
        mShuffleValues.resize(blockSize);
        mWarpOperands.resize(blockSize);
        mWarpWaiters.resize(blockSize);
        mBarrierWaiters.resize(blockSize);
        mArrivedCount = 0;
        shuffleOrder();
        while (mStartedCount < blockSize || !mReady.empty()) {
            Fibers& queue = mReady.empty() ? mIdle : mReady;
            if (queue.empty()) {
                spawnFiber();
            }
            mRunning = queue.back();
            queue.pop_back();
            switchFiber(mMain, *mRunning);
        }
        if (mFinishedCount < blockSize) {
            mWarpWaiters.clear();
            mIdle.clear();
            mFibers.clear();
        }
        return mFinishedCount == blockSize;
    }

    // A thread whose `barrierId` differs from that of the first thread to arrive is never resumed.
    void syncThreads(int barrierId) {
        mBarrierId = mArrivedCount == 0 ? barrierId : mBarrierId;
        mBarrierWaiters[threadIdx.x] = mRunning;
        if (barrierId == mBarrierId && ++mArrivedCount == mBlockSize) {
            mArrivedCount = 0;
            shuffleOrder();
            for (const unsigned thread : mOrder) {
                mReady.push_back(mBarrierWaiters[thread]);
            }
        }
        suspendFiber();
    }

    uint64_t shuffleXor(uint64_t value, unsigned laneMask, unsigned width) {
        if (width == 0 || width > static_cast<unsigned>(warpSize) || (width & (width - 1)) != 0) {
            setLastError(cudaErrorShuffleWidth);
            return value;
        }
        Fibers& group = mWarpWaiters[threadIdx.x / width * width];
        mShuffleValues[threadIdx.x] = value;
        arriveAndWait(group, width);
        value = laneMask < width ? mShuffleValues[threadIdx.x ^ laneMask] : value;
        arriveAndWait(group, width);
        return value;
    }

    const void* const* beginWarpOp(const void* operand) {
        mWarpOperands[threadIdx.x] = operand;
        syncWarp();
        return &mWarpOperands[threadIdx.x / kMmaWarpSize * kMmaWarpSize];
    }

    void syncWarp() {
        arriveAndWait(mWarpWaiters[threadIdx.x / kMmaWarpSize * kMmaWarpSize], kMmaWarpSize);
    }

private:
    void shuffleOrder() {
        const unsigned laneCount = warpSize;
        mOrder.clear();
        for (const unsigned warp : makePermutation(mBlockSize / laneCount)) {
            for (const unsigned lane : makePermutation(laneCount)) {
                mOrder.push_back(warp * laneCount + lane);
            }
        }
    }

    // Waiters resume in LIFO order, so successive phases run the threads in opposite orders.
    void arriveAndWait(Fibers& waiting, size_t expectedCount) {
        waiting.push_back(mRunning);
        if (waiting.size() == expectedCount) {
            mReady.insert(mReady.end(), waiting.begin(), waiting.end());
            waiting.clear();
        }
        suspendFiber();
    }

    void suspendFiber() {
        const unsigned thread = threadIdx.x;
        switchFiber(*mRunning, mMain);
        threadIdx.x = thread;
    }

    // ucontext is used only to start a fiber on its stack, because swapcontext makes a system call per switch.
    [[gnu::noinline]] void spawnFiber() {
        mFibers.push_back(std::make_unique<Fiber>());
        mRunning = mFibers.back().get();
        mRunning->stack.reset(new char[kStackBytes]);
        mRunning->stackBottom = mRunning->stack.get();
        mRunning->stackBytes = kStackBytes;
        ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = mRunning->stack.get();
        context.uc_stack.ss_size = kStackBytes;
        makecontext(&context, [] { getInstance().runFiberLoop(); }, 0);
        void* fakeStack = nullptr;
        if (SAVE_CONTEXT(mMain.context) == 0) {
            __sanitizer_start_switch_fiber(&fakeStack, mRunning->stackBottom, kStackBytes);
            setcontext(&context);
        }
        __sanitizer_finish_switch_fiber(fakeStack, nullptr, nullptr);
    }

    [[noreturn]] void runFiberLoop() {
        __sanitizer_finish_switch_fiber(nullptr, &mMain.stackBottom, &mMain.stackBytes);
        for (;;) {
            mIdle.push_back(mRunning);
            switchFiber(*mRunning, mMain);
            while (mStartedCount < mBlockSize) {
                threadIdx.x = mOrder[mStartedCount++];
                mFunction(mArgument);
                ++mFinishedCount;
            }
        }
    }

    void (*mFunction)(const void*) = nullptr;
    const void* mArgument = nullptr;
    unsigned mBlockSize = 0;
    unsigned mStartedCount = 0;
    unsigned mFinishedCount = 0;
    unsigned mArrivedCount = 0;  // threads at the barrier mBarrierId
    int mBarrierId = 0;
    std::vector<unsigned> mOrder;
    Fiber mMain;
    Fiber* mRunning = nullptr;
    std::vector<std::unique_ptr<Fiber>> mFibers;
    Fibers mIdle;
    Fibers mReady;
    Fibers mBarrierWaiters;  // indexed by thread
    std::vector<Fibers> mWarpWaiters;
    std::vector<uint64_t> mShuffleValues;
    std::vector<const void*> mWarpOperands;
};

// A block's shared memory, and each thread's pending asynchronous copies into it.
struct SharedMemory {
    struct Copy {
        char* target;  // null marks the end of a commit group
        uint4 value;
    };

    size_t bytes;  // dynamic, plus every static declaration that a block of this launch has reached
    std::vector<std::pair<const void*, std::vector<uint4>>> staticArrays;
    std::vector<uint4> dynamicArray;
    std::vector<std::vector<Copy>> copies;
};

thread_local SharedMemory gShared;

}  // namespace

void runLaunch(const Launch& launch) {
    const auto [blockCount, blockSize, sharedBytes, function, argument, argumentBytes] = launch;
    if (blockCount == 0 || blockCount > INT32_MAX) {
        setLastError(cudaErrorInvalidConfiguration);
        return;
    }
    gridDim.x = blockCount;
    std::seed_seq seeds = {gSeed, blockCount};
    gRandom.seed(seeds);
    gShared.bytes = sharedBytes;
    gShared.staticArrays.clear();
    for (const unsigned block : makePermutation(blockCount)) {
        blockIdx.x = block;
        for (auto& [key, vectors] : gShared.staticArrays) {
            std::fill(vectors.begin(), vectors.end(), kPoison);
        }
        if (sharedBytes > 0) {
            gShared.dynamicArray = std::vector<uint4>(sharedBytes / sizeof(uint4), kPoison);
            gShared.copies.assign(blockSize, {});
        }
        if (!Scheduler::getInstance().runBlock(blockSize, function, argument)) {
            setLastError(cudaErrorPartialBarrier);
            return;
        }
    }
    if (gShared.bytes > gMaxSharedBytes) {
        setLastError(cudaErrorSharedMemory);
    }
}

void syncThreads(int barrierId) {
    Scheduler::getInstance().syncThreads(barrierId);
}

uint64_t shuffleXor(uint64_t value, unsigned laneMask, unsigned width) {
    return Scheduler::getInstance().shuffleXor(value, laneMask, width);
}

// Each declaration is a separate allocation, so that AddressSanitizer detects out-of-bounds accesses.
void* getStaticShared(const void* key, size_t bytes) {
    for (auto& [existingKey, vectors] : gShared.staticArrays) {
        if (existingKey == key) {
            return vectors.data();
        }
    }
    gShared.bytes += bytes;
    const size_t count = (bytes + sizeof(uint4) - 1) / sizeof(uint4);
    return gShared.staticArrays.emplace_back(key, std::vector<uint4>(count, kPoison)).second.data();
}

const void* const* beginWarpOp(const void* operand) {
    return Scheduler::getInstance().beginWarpOp(operand);
}

void endWarpOp() {
    Scheduler::getInstance().syncWarp();
}

void completeCopies(unsigned pendingGroups) {
    auto& copies = gShared.copies[threadIdx.x];
    auto groupCount =
        std::count_if(copies.begin(), copies.end(), [](const auto& copy) { return copy.target == nullptr; });
    auto copy = copies.begin();
    for (; groupCount > pendingGroups; ++copy) {
        if (copy->target != nullptr) {
            *reinterpret_cast<uint4*>(copy->target) = copy->value;
        } else {
            --groupCount;
        }
    }
    copies.erase(copies.begin(), copy);
}

}  // namespace simt

// Configures the emulated device for this thread's later launches. `laneCount` is the warp size, and must divide the
// block size. `seed` determines the scheduling order. `maxSharedBytes` is per block.
extern "C" [[gnu::visibility("default")]] void simt_configure(int laneCount, unsigned seed, size_t maxSharedBytes) {
    warpSize = laneCount;
    simt::gSeed = seed;
    simt::gMaxSharedBytes = maxSharedBytes;
}

char* getDynamicSharedMemory() {
    return reinterpret_cast<char*>(simt::gShared.dynamicArray.data());
}

// Poisons `target` immediately, so that refilling a pipeline stage too early is detected too.
void cpAsync(char* target, const void* source, uint32_t bytes) {
    if ((reinterpret_cast<uintptr_t>(target) | reinterpret_cast<uintptr_t>(source)) % sizeof(uint4) != 0) {
        simt::setLastError(cudaErrorMisalignedAddress);
        return;
    }
    // As on a GPU, the whole source vector is read unless `bytes` is 0.
    uint4 value = {};
    std::memcpy(&value, source, bytes > 0 ? sizeof(value) : 0);
    std::memset(reinterpret_cast<char*>(&value) + bytes, 0, sizeof(value) - bytes);
    std::memset(target, 0xff, sizeof(uint4));
    simt::gShared.copies[threadIdx.x].push_back({target, value});
}

void cpAsyncCommit() {
    simt::gShared.copies[threadIdx.x].push_back({nullptr, {}});
}
