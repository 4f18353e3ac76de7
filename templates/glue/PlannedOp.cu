#include "glue/PlannedOp.hpp"

#include <MNN/MNNDefine.h>
#include <cuda_runtime.h>

namespace MNN::CUDA::inline opgen {

Status resolveKernels(std::vector<Launch>& launches, const std::vector<const KernelEntry*>& tables) {
    for (Launch& launch : launches) {
        for (const KernelEntry* entry : tables) {
            for (; launch.entry == nullptr && entry->name != nullptr; ++entry) {
                const bool matches =
                    launch.params.size() == entry->paramBytes && std::strcmp(launch.kernel.c_str(), entry->name) == 0;
                launch.entry = matches ? entry : nullptr;
            }
        }
        if (launch.entry == nullptr) {
            return {"there is no kernel " + launch.kernel};
        }
    }
    return checkGridSizes(launches);
}

bool areAddressesValid(const std::vector<Launch>& launches, const Addresses& addresses) {
    for (const Launch& launch : launches) {
        for (const Launch::Binding& binding : launch.bindings) {
            const auto address = reinterpret_cast<uintptr_t>(addresses[binding.buffer]);
            if (address == 0 || address % kVectorBytes != 0) {
                return false;
            }
        }
    }
    return true;
}

void bindAddresses(std::vector<Launch>& launches, const Addresses& addresses) {
    for (Launch& launch : launches) {
        for (const Launch::Binding& binding : launch.bindings) {
            const void* address = static_cast<const char*>(addresses[binding.buffer]) + binding.displacement;
            std::memcpy(launch.params.data() + binding.offset, &address, sizeof(address));
        }
    }
}

Status launchKernels(const std::vector<Launch>& launches, void* stream) {
    for (const Launch& launch : launches) {
        const char* libraryError =
            launch.entry->launch(launch.params.data(), launch.blocks, launch.sharedBytes, stream);
        if (const cudaError_t error = cudaGetLastError(); libraryError != nullptr || error != cudaSuccess) {
            return {launch.kernel + ": " + (libraryError != nullptr ? libraryError : cudaGetErrorString(error))};
        }
    }
    return {};
}

void traceLaunches(const std::string& label, const std::vector<Launch>& launches) {
    std::string kernels;
    for (const Launch& launch : launches) {
        kernels += " " + launch.kernel;
    }
    MNN_PRINT("[opgen] gpu %s:%s\n", label.c_str(), kernels.c_str());
}

}  // namespace MNN::CUDA::inline opgen
