// One sequence of ops, compiled: optimised, lowered, autotuned, and from its second run on replayed as a graph.
#pragma once

#include "core/CUDABackend.hpp"
#include "core/executor/ProgramCache.hpp"

namespace MNN::CUDA::inline opgen {

class Executable {
public:
    Executable(CUDABackend& backend, ProgramCache& programs, const OpSequence& sequence, bool isInterrupted);

    // Overwrites the outputs, so it may only be called before they hold results. Otherwise the first run autotunes.
    Status autotune(const Addresses& addresses);

    // The inputs and outputs may have moved since the last run.
    Status run(const Addresses& addresses);

private:
    Status compile(ProgramCache& programs, const OpSequence& sequence, bool isInterrupted);
    Status allocateBuffers(const Addresses& addresses);
    void bindBuffers(const Addresses& addresses);
    Status initializeConstants();
    bool needsTuning() const;
    Status autotuneStep(Program::Step& step);
    Status launchSteps();
    const LaunchGraph* findLaunchGraph();

    CUDABackend& mBackend;
    CostModel mCostModel;
    const bool mIsTracing;
    const bool mIsTuningEnabled;
    bool mUsesGraphs = false;
    bool mHasConstants = false;  // whether the initializer steps have run
    Status mCompileStatus;
    std::shared_ptr<CompiledProgram> mProgram;
    std::unique_ptr<Tensor> mSpill;
    Addresses mAllocated;  // for each buffer that the memory planner moved, or null
    Addresses mBound;      // for each buffer
};

}  // namespace MNN::CUDA::inline opgen
