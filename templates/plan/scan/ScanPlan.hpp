// Plans a scan: one launch if there are enough rows to fill the device, otherwise reduce-then-scan over chunks.
#pragma once

#include "kernel/scan/ScanParams.hpp"
#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

struct ScanRequest : KernelRequest {
    int64_t axis = 0;
    bool exclusive = false;
    bool reverse = false;
    bool seeded = false;  // the output already holds the first result of each row
};

Status getScanShape(const Problem& problem, const ScanRequest& request, Ints& shape);
Status planScan(const Problem& problem, const ScanRequest& request, Plan& plan);

// Converts the launches of a seeded request into those of the same request without seeds.
void unbindSeeds(std::vector<Launch>& launches);

}  // namespace MNN::CUDA::inline opgen
