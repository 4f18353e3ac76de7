#include "core/executor/Scheduler.hpp"

#include <utility>

namespace MNN::CUDA::inline opgen {
namespace {

// Bounds the cache, since debug callbacks that skip or read different ops split a run at ever new points.
constexpr size_t kMaxExecutables = 4096;

// A thread has at most one run in progress. Another thread may meanwhile copy an earlier result.
thread_local Scheduler* tRunning = nullptr;

}  // namespace

Scheduler::~Scheduler() {
    tRunning = tRunning == this ? nullptr : tRunning;
}

void Scheduler::invalidate() {
    mPrograms.endResize();
    mRecorded = {};
    mLastOp = nullptr;
    mHasAddresses = true;
    for (auto& executables : mExecutables) {
        executables.clear();
    }
}

void Scheduler::recordOp(const std::shared_ptr<PlannedOp>& op, const Addresses& addresses) {
    mRecorded.append(op, addresses);
    mLastOp = op.get();
    mHasAddresses = mHasAddresses && areAddressesValid(op->plan.launches(), addresses);
}

Status Scheduler::prepare() {
    const OpSequence sequence = std::exchange(mRecorded, {});
    if (!mHasAddresses || sequence.ops.empty()) {
        return {};
    }
    const CUDARuntime::DeviceGuard guard(*mBackend.getCUDARuntime());
    return getExecutable(sequence, false).autotune(sequence.addresses);
}

void Scheduler::beginRun() {
    interrupt();
    tRunning = this;
}

// The last op flushes at once, since MNN accepts no error at the end of the run.
bool Scheduler::defer(const std::shared_ptr<PlannedOp>& op, const Addresses& addresses) {
    if (tRunning == this && mStatus == NO_ERROR) {
        mDeferred.append(op, addresses);
        if (op.get() == mLastOp) {
            flush(false);
        }
    }
    return tRunning == this;
}

void Scheduler::endRun() {
    if (tRunning == this) {
        flush(false);
        tRunning = nullptr;
    }
}

void Scheduler::interrupt() {
    if (tRunning != nullptr) {
        tRunning->flush(true);
    }
}

Executable& Scheduler::getExecutable(const OpSequence& sequence, bool isInterrupted) {
    auto& executables = mExecutables[isInterrupted];
    if (executables.size() > kMaxExecutables) {
        executables.clear();
        mPrograms.clear();
    }
    return executables.try_emplace(sequence.ops, mBackend, mPrograms, sequence, isInterrupted).first->second;
}

void Scheduler::flush(bool isInterrupted) {
    if (mDeferred.ops.empty()) {
        return;
    }
    const CUDARuntime::DeviceGuard guard(*mBackend.getCUDARuntime());
    if (const Status status = getExecutable(mDeferred, isInterrupted).run(mDeferred.addresses); !status.ok()) {
        MNN_ERROR("CUDABackend: %s\n", status.reason.c_str());
        mStatus = NO_EXECUTION;
    }
    mDeferred.ops.clear();
    mDeferred.addresses.clear();
}

}  // namespace MNN::CUDA::inline opgen
