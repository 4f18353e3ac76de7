// An op as of its last resize, and the functions that queue its launches.
#pragma once

#include <optional>

#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

// Indexed by BufferId.
using Addresses = std::vector<void*>;

struct PlannedOp {
    struct Operand {
        const void* identity;  // distinguishes tensors, and is never dereferenced
        TensorType type;
        size_t useCount = 0;  // of an output: the inputs of other ops that it is, or 0 if the application may read it
        bool isConstant = false;
        std::optional<float> scalar = {};
    };

    std::string label;
    Plan plan;
    std::vector<Operand> operands;  // the inputs, then the outputs
    uint64_t planId = 0;            // ops with the same one have equal plans and operand types
};

struct CachedPlan {
    Plan plan;
    uint64_t id;
};

// Looks the kernels up in `tables`.
Status resolveKernels(std::vector<Launch>& launches, const std::vector<const KernelEntry*>& tables);

// Whether every buffer that the launches use has a non-null, aligned address.
bool areAddressesValid(const std::vector<Launch>& launches, const Addresses& addresses);

// Writes the addresses into the launches' parameters.
void bindAddresses(std::vector<Launch>& launches, const Addresses& addresses);

// Queues launches that are resolved and bound.
Status launchKernels(const std::vector<Launch>& launches, void* stream);

inline Status bindAndLaunch(std::vector<Launch>& launches, const Addresses& addresses, void* stream) {
    bindAddresses(launches, addresses);
    return launchKernels(launches, stream);
}

void traceLaunches(const std::string& label, const std::vector<Launch>& launches);

}  // namespace MNN::CUDA::inline opgen
