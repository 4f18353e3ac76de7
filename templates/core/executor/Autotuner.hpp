// Chooses a GEMM's tile by timing the best-ranked ones. Choices last as long as the process, and are saved in MNN's
// cache file. No choice changes a result.
#pragma once

#include <mutex>

#include "core/passes/Lower.hpp"
#include "core/runtime/CUDARuntime.hpp"
#include "glue/PlannedOp.hpp"

namespace MNN::CUDA::inline opgen {

class Autotuner {
public:
    explicit Autotuner(std::string heading) : mHeading(std::move(heading)) {}

    static Autotuner& get(const CUDARuntime& runtime);

    // Replaces the launches of `step.gemm` by those of its fastest tile. May run it, and so write its outputs.
    Status tune(Program::Step& step, const DeviceLimits& device, const Addresses& addresses, void* stream);

    // A heading that names the GPU, then a line for each choice.
    std::string save();

    // Returns false, and loads nothing, if `text` is not from `save` on the same GPU model.
    bool load(const std::string& text);

private:
    std::mutex mMutex;
    const std::string mHeading;
    std::map<std::string, std::string> mKernels;  // by cache key
};

}  // namespace MNN::CUDA::inline opgen
