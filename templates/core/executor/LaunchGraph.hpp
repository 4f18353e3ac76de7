// A sequence of launches that is queued with few calls into the vendor's runtime.
//
// It is built from explicit kernel nodes. Stream capture is not an option: while any stream of a device is being
// captured, in any mode, a device synchronisation in another thread of the application fails.
#pragma once

#include <cuda_runtime.h>

#include <memory>

#include "glue/PlannedOp.hpp"

namespace MNN::CUDA::inline opgen {

class LaunchGraph {
public:
    // Copies `launches`, which are resolved and bound. Library calls cannot be nodes, and divide the sequence into
    // segments. Those with fewer than `minimumNodeCount` launches are launched one by one.
    LaunchGraph(const std::vector<Launch>& launches, size_t minimumNodeCount);

    // False if every launch is made on its own.
    bool isInstantiated() const;

    Status launch(void* stream) const;

private:
    using Instance = std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>>;

    struct Segment {
        std::vector<Launch> launches;
        Instance instance;
    };

    static Instance instantiate(std::vector<Launch>& launches);

    std::vector<Segment> mSegments;
};

}  // namespace MNN::CUDA::inline opgen
