#include "core/executor/Autotuner.hpp"

#include <MNN/MNNDefine.h>

#include <functional>
#include <sstream>

#include "core/executor/LaunchGraph.hpp"
#include "glue/DebugOptions.hpp"
#include "tables/SharedKernels.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

constexpr size_t kMaxCandidates = 4;

// Each candidate is timed for about kSampleMicroseconds. A GEMM above kMaxTunedMicroseconds keeps the planner's tile,
// since timing it would delay the first result.
constexpr float kSampleMicroseconds = 80;
constexpr float kMaxTunedMicroseconds = 2000;

// M is rounded up to three significant bits, so that dynamic shapes soon hit the cache.
std::string makeCacheKey(const Gemm& gemm, const std::string& plannedKernel) {
    const GemmKernelParams& params = gemm.params;
    const int64_t m = roundUp(params.m, std::max<int64_t>((int64_t{1} << ceilLog2(params.m)) / 8, 16));
    const Ints features = {m,
                           params.n,
                           params.vectorCount,
                           params.batches.value * static_cast<int64_t>(gemm.targets.size()),
                           params.splits.value,
                           params.x.taps.value,
                           params.x.stride,
                           gemm.residual != kNoBuffer,
                           params.epilogue.activation != 0};
    return plannedKernel + " " + formatInts(features);
}

// Times the second of two calls of `enqueue`, which launches on `stream`.
Status measureMicroseconds(const std::function<Status()>& enqueue, void* stream, float& microseconds) {
    cudaEvent_t events[2] = {};
    const Status status = [&]() -> Status {
        for (cudaEvent_t& event : events) {
            OPGEN_TRY(require(cudaEventCreateWithFlags(&event, 0) == cudaSuccess, "cannot create an event"));
        }
        for (cudaEvent_t event : events) {
            OPGEN_TRY(enqueue());
            OPGEN_TRY(require(cudaEventRecord(event, static_cast<cudaStream_t>(stream)) == cudaSuccess,
                              "cannot record an event"));
        }
        return require(cudaEventSynchronize(events[1]) == cudaSuccess &&
                           cudaEventElapsedTime(&microseconds, events[0], events[1]) == cudaSuccess,
                       "a timed launch failed");
    }();
    for (cudaEvent_t event : events) {
        if (event != nullptr) {
            static_cast<void>(cudaEventDestroy(event));
        }
    }
    microseconds *= 1000;
    return status;
}

using Candidates = std::vector<std::vector<Launch>>;

std::string getName(const std::vector<Launch>& candidate) {
    return candidate.front().kernel + (candidate.size() > 1 ? " reduce" : "");
}

// Short kernels are timed in a graph, or only the host's launch rate would be measured.
Status findFastest(Candidates& candidates, const Addresses& addresses, void* stream, Candidates::iterator& best) {
    best = candidates.begin();
    float bestTime = 0;
    OPGEN_TRY(measureMicroseconds([&] { return bindAndLaunch(*best, addresses, stream); }, stream, bestTime));
    if (bestTime > kMaxTunedMicroseconds) {
        return {};
    }
    const int repeats = static_cast<int>(std::clamp(kSampleMicroseconds / bestTime, 1.0f, 12.0f));
    bestTime = INFINITY;
    for (auto candidate = candidates.begin(); candidate != candidates.end(); ++candidate) {
        bindAddresses(*candidate, addresses);
        std::vector<Launch> launches;
        for (int repeat = 0; repeat < repeats; ++repeat) {
            launches.insert(launches.end(), candidate->begin(), candidate->end());
        }
        const LaunchGraph graph(launches, repeats > 1 && isFeatureEnabled("graphs") ? 1 : SIZE_MAX);
        float microseconds = 0;
        OPGEN_TRY(measureMicroseconds([&] { return graph.launch(stream); }, stream, microseconds));
        best = microseconds < bestTime ? candidate : best;
        bestTime = std::min(bestTime, microseconds);
    }
    return {};
}

}  // namespace

Autotuner& Autotuner::get(const CUDARuntime& runtime) {
    static std::mutex mutex;
    static auto& autotuners = *new std::map<std::string, Autotuner>;
    const std::string heading = std::string("mnn-opgen tiles 1 ") + kTargetName + " " + runtime.prop().name + "\n";
    const std::lock_guard<std::mutex> lock(mutex);
    return autotuners.try_emplace(heading, heading).first->second;
}

Status Autotuner::tune(Program::Step& step, const DeviceLimits& device, const Addresses& addresses, void* stream) {
    const Gemm& gemm = *step.gemm;
    const std::vector<int> tiles = rankTiles(gemm, device);
    Candidates candidates;
    const auto addCandidates = [&](const Gemm& variant) -> Status {
        for (size_t rank = 0; rank < std::min(tiles.size(), kMaxCandidates); ++rank) {
            Plan plan(Problem{{}, {}, device});
            addGemmLaunches(variant, tiles[rank], plan);
            OPGEN_TRY(resolveKernels(plan.launches(), getSharedKernelTables()));
            for (Launch& launch : candidates.emplace_back(std::move(plan.launches()))) {
                launch.remapBuffers(step.buffers);
            }
        }
        return {};
    };
    OPGEN_TRY(addCandidates(gemm));
    if (gemm.arrivalCounts != kNoBuffer && !gemm.fusion) {
        Gemm twoLaunches = gemm;  // its second launch spreads the sums over all multiprocessors
        twoLaunches.arrivalCounts = kNoBuffer;
        OPGEN_TRY(addCandidates(twoLaunches));
    }
    auto best = candidates.begin();
    if (candidates.size() > 1) {
        const std::lock_guard<std::mutex> lock(mMutex);
        const std::string key = makeCacheKey(gemm, best->front().kernel);
        std::string& chosen = mKernels[key];
        best = std::find_if(candidates.begin(), candidates.end(),
                            [&](const auto& candidate) { return getName(candidate) == chosen; });
        if (best == candidates.end()) {
            OPGEN_TRY(findFastest(candidates, addresses, stream, best));
            chosen = getName(*best);
            if (isTracing()) {
                MNN_PRINT("[opgen] tuned %s: %s\n", key.c_str(), chosen.c_str());
            }
        }
    }
    step.launches.resize(step.stagingCount);
    step.launches.insert(step.launches.end(), best->begin(), best->end());
    return {};
}

std::string Autotuner::save() {
    const std::lock_guard<std::mutex> lock(mMutex);
    std::string text = mHeading;
    for (const auto& [key, kernel] : mKernels) {
        text += key + "=" + kernel + "\n";
    }
    return text;
}

// A damaged line names no candidate, and so counts as missing.
bool Autotuner::load(const std::string& text) {
    if (text.compare(0, mHeading.size(), mHeading) != 0) {
        return false;
    }
    const std::lock_guard<std::mutex> lock(mMutex);
    std::istringstream lines(text.substr(mHeading.size()));
    for (std::string key, kernel; std::getline(lines, key, '=') && std::getline(lines, kernel);) {
        mKernels.emplace(key, kernel);
    }
    return true;
}

}  // namespace MNN::CUDA::inline opgen
