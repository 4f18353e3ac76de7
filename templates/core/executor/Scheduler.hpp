// Defers the ops of a run until something needs their results, and then runs them as one Executable. That happens at
// the run's last op, a tensor copy, a synchronisation, or a handwritten op.
#pragma once

#include "core/executor/Executable.hpp"

namespace MNN::CUDA::inline opgen {

class Scheduler {
public:
    // A run that fails sets `status`.
    Scheduler(CUDABackend& backend, std::atomic<ErrorCode>& status) : mBackend(backend), mStatus(status) {}
    ~Scheduler();

    // MNN is about to reallocate the tensors.
    void invalidate();

    // Called for each op during a resize. `prepare` then compiles and autotunes the recorded sequence.
    void recordOp(const std::shared_ptr<PlannedOp>& op, const Addresses& addresses);
    Status prepare();

    void beginRun();
    bool defer(const std::shared_ptr<PlannedOp>& op, const Addresses& addresses);
    void endRun();

    // Runs the ops that the calling thread has deferred, on whichever backend.
    static void interrupt();

private:
    Executable& getExecutable(const OpSequence& sequence, bool isInterrupted);
    void flush(bool isInterrupted);

    CUDABackend& mBackend;
    std::atomic<ErrorCode>& mStatus;
    ProgramCache mPrograms;
    OpSequence mDeferred;
    OpSequence mRecorded;
    const PlannedOp* mLastOp = nullptr;
    bool mHasAddresses = true;                                                      // every recorded buffer has memory
    std::map<std::vector<std::shared_ptr<PlannedOp>>, Executable> mExecutables[2];  // indexed by isInterrupted
};

}  // namespace MNN::CUDA::inline opgen
