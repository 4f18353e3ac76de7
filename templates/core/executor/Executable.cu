#include "core/executor/Executable.hpp"

#include "core/executor/Autotuner.hpp"
#include "core/passes/PlanMemory.hpp"
#include "glue/Core.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Fewer launches than this overlap with the previous run, which a graph cannot.
constexpr size_t kMinGraphLaunches = 6;

// A Module whose last result is still referenced writes to another buffer, so a few sets of addresses recur.
constexpr size_t kMaxRecordings = 8;

// The launches that every run makes.
const std::vector<Launch>& getRunLaunches(const Program::Step& step) {
    static const std::vector<Launch> none;
    return step.isInitializer ? none : step.launches;
}

}  // namespace

Executable::Executable(CUDABackend& backend, ProgramCache& programs, const OpSequence& sequence, bool isInterrupted)
    : mBackend(backend),
      mCostModel{getDeviceLimits(&backend)},
      mIsTracing(isTracing()),
      mIsTuningEnabled(isFeatureEnabled("tuning")) {
#if OPGEN_CUBLASLT
    mCostModel.library = isFeatureEnabled("library") ? getGemmLibrary() : nullptr;
#endif
    mCompileStatus = compile(programs, sequence, isInterrupted);
    size_t launchCount = 0;
    for (size_t index = 0; mCompileStatus.ok() && index < mProgram->steps.size(); ++index) {
        launchCount += getRunLaunches(mProgram->steps[index]).size();
    }
    if (isFlagSet("MNN_OPGEN_PRINT_GRAPH")) {
        MNN_PRINT("[opgen] lowered to %zu launches\n", launchCount);
    }
    mUsesGraphs = isFeatureEnabled("graphs") && launchCount >= kMinGraphLaunches;
}

Status Executable::compile(ProgramCache& programs, const OpSequence& sequence, bool isInterrupted) {
    Graph graph = importGraph(sequence, isInterrupted);
    const CacheKey key = makeProgramKey(sequence, graph, mCostModel);
    Status optimised;
    if (const auto* cached = programs.find(key)) {
        mProgram = *cached;
    } else {
        OPGEN_TRY(optimiseGraph(graph, mCostModel));
        if (optimised = lowerToProgram(graph, mCostModel, mProgram); optimised.ok()) {
            programs.insert(key, mProgram);
        }
    }
    if (optimised = optimised.ok() ? allocateBuffers(sequence.addresses) : optimised; optimised.ok()) {
        return {};
    }
    if (mIsTracing) {
        MNN_PRINT("[opgen] not optimised: %s\n", optimised.reason.c_str());
    }
    OPGEN_TRY(lowerToProgram(importGraph(sequence, isInterrupted), mCostModel, mProgram));
    return allocateBuffers(sequence.addresses);
}

Status Executable::allocateBuffers(const Addresses& addresses) {
    MemoryPlan memory;
    OPGEN_TRY(mProgram->isModified ? planMemory(*mProgram, addresses, memory) : Status{});
    if (memory.spillBytes > 0) {
        mSpill.reset(Tensor::createDevice<int32_t>({static_cast<int>(ceilDiv(memory.spillBytes, 1024)), 256}));
        OPGEN_TRY(require(mBackend.onAcquireBuffer(mSpill.get(), Backend::STATIC), "out of device memory"));
    }
    mAllocated.assign(mProgram->buffers.size(), nullptr);
    for (const auto& [buffer, address, isSpilled] : memory.allocations) {
        mAllocated[buffer] = reinterpret_cast<void*>(address + (isSpilled ? mSpill->deviceId() : 0));
    }
    return {};
}

void Executable::bindBuffers(const Addresses& addresses) {
    mBound = mAllocated;
    for (size_t buffer = 0; buffer < mBound.size(); ++buffer) {
        if (const size_t slot = mProgram->buffers[buffer].slot; mBound[buffer] == nullptr && slot != Value::kNoSlot) {
            mBound[buffer] = addresses[slot];
        }
    }
}

// Waits, because a GEMM loads constant weights before the preceding kernel ends.
Status Executable::initializeConstants() {
    const auto isInitializer = [](const Program::Step& step) { return step.isInitializer; };
    if (!mHasConstants && std::any_of(mProgram->steps.begin(), mProgram->steps.end(), isInitializer)) {
        for (Program::Step& step : mProgram->steps) {
            OPGEN_TRY(step.isInitializer ? bindAndLaunch(step.launches, mBound, mBackend.getStream()) : Status{});
        }
        OPGEN_TRY(require(mBackend.getCUDARuntime()->device_sync(), "the constants cannot be computed"));
    }
    mHasConstants = true;
    return {};
}

bool Executable::needsTuning() const {
    return mIsTuningEnabled && !mProgram->isTuned;
}

Status Executable::autotuneStep(Program::Step& step) {
    if (!needsTuning() || !step.gemm || step.isInitializer) {
        return {};
    }
    return Autotuner::get(*mBackend.getCUDARuntime()).tune(step, mCostModel.device, mBound, mBackend.getStream());
}

Status Executable::autotune(const Addresses& addresses) {
    OPGEN_TRY(mCompileStatus);
    bindBuffers(addresses);
    OPGEN_TRY(initializeConstants());
    for (Program::Step& step : mProgram->steps) {
        OPGEN_TRY(autotuneStep(step));
    }
    mProgram->isTuned |= mIsTuningEnabled;
    return {};
}

Status Executable::launchSteps() {
    for (Program::Step& step : mProgram->steps) {
        if (step.isInitializer) {
            continue;
        }
        Status status = autotuneStep(step);
        if (status = status.ok() ? bindAndLaunch(step.launches, mBound, mBackend.getStream()) : status; !status.ok()) {
            return {std::string(step.label) + ": " + status.reason};
        }
    }
    mProgram->isTuned |= mIsTuningEnabled;
    return {};
}

// Addresses that never recur are not worth a graph, so the first run with each set only records it.
const LaunchGraph* Executable::findLaunchGraph() {
    auto& recordings = mProgram->recordings;
    const auto found = std::find_if(recordings.begin(), recordings.end(),
                                    [&](const auto& recording) { return recording.addresses == mBound; });
    if (found == recordings.end()) {
        recordings.push_front({mBound, nullptr});
        recordings.resize(std::min(recordings.size(), kMaxRecordings));
        return nullptr;
    }
    recordings.splice(recordings.begin(), recordings, found);
    if (found->graph == nullptr) {
        std::vector<Launch> launches;
        for (const Program::Step& step : mProgram->steps) {
            launches.insert(launches.end(), getRunLaunches(step).begin(), getRunLaunches(step).end());
        }
        bindAddresses(launches, mBound);
        found->graph = std::make_unique<LaunchGraph>(launches, kMinGraphLaunches);
    }
    return found->graph->isInstantiated() ? found->graph.get() : nullptr;
}

Status Executable::run(const Addresses& addresses) {
    OPGEN_TRY(mCompileStatus);
    bindBuffers(addresses);
    OPGEN_TRY(initializeConstants());
    const LaunchGraph* graph = mUsesGraphs && !needsTuning() ? findLaunchGraph() : nullptr;
    OPGEN_TRY(graph != nullptr ? graph->launch(mBackend.getStream()) : launchSteps());
    if (mIsTracing) {
        for (const Program::Step& step : mProgram->steps) {
            traceLaunches(std::string(step.label), getRunLaunches(step));
        }
        MNN_PRINT("[opgen] %s %zu ops\n", graph != nullptr ? "replayed" : "launched", mProgram->steps.size());
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
