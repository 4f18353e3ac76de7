#include "core/executor/LaunchGraph.hpp"

#include <algorithm>

#include "core/runtime/CUDARuntime.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Appends a node after `tail`, which is null in an empty graph, and makes it the tail.
bool appendKernelNode(cudaGraph_t graph, Launch& launch, cudaGraphNode_t& tail) {
    const KernelFunction function = launch.entry->prepare(launch.sharedBytes);
    void* arguments[] = {launch.params.data()};
    cudaKernelNodeParams params{};
    params.func = const_cast<void*>(function.address);
    params.gridDim = dim3(launch.blocks);
    params.blockDim = dim3(kBlockSize);
    params.sharedMemBytes = launch.sharedBytes;
    params.kernelParams = arguments;
    const cudaGraphNode_t predecessor = tail;
#if OPGEN_NVIDIA
#if CUDART_VERSION >= 12030
    if (predecessor != nullptr && function.allowsDependentLaunch) {
        cudaGraphEdgeData edge{};
        edge.from_port = cudaGraphKernelNodePortProgrammatic;
        edge.type = cudaGraphDependencyTypeProgrammatic;
#if CUDART_VERSION >= 13000
        const auto addDependencies = cudaGraphAddDependencies;
#else
        const auto addDependencies = cudaGraphAddDependencies_v2;
#endif
        return cudaGraphAddKernelNode(&tail, graph, nullptr, 0, &params) == cudaSuccess &&
               addDependencies(graph, &predecessor, &tail, &edge, 1) == cudaSuccess;
    }
#endif
#endif
    const size_t dependencyCount = predecessor != nullptr ? 1 : 0;
    return cudaGraphAddKernelNode(&tail, graph, &predecessor, dependencyCount, &params) == cudaSuccess;
}

bool isKernel(const Launch& launch) {
    return launch.entry->prepare != nullptr;
}

}  // namespace

LaunchGraph::LaunchGraph(const std::vector<Launch>& launches, size_t minimumNodeCount) {
    for (auto first = launches.begin(); first != launches.end();) {
        const auto last = isKernel(*first) ? std::find_if_not(first, launches.end(), isKernel) : first + 1;
        Segment& segment = mSegments.emplace_back(Segment{{first, last}, nullptr});
        if (isKernel(*first) && segment.launches.size() >= minimumNodeCount) {
            segment.instance = instantiate(segment.launches);
        }
        first = last;
    }
}

// Returns null if the runtime refuses the graph.
LaunchGraph::Instance LaunchGraph::instantiate(std::vector<Launch>& launches) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    if (cudaGraphCreate(&graph, 0) == cudaSuccess) {
        cudaGraphNode_t tail = nullptr;
        const auto append = [&](Launch& launch) { return appendKernelNode(graph, launch, tail); };
        if (!std::all_of(launches.begin(), launches.end(), append) ||
            cudaGraphInstantiate(&instance, graph, nullptr, nullptr, 0) != cudaSuccess) {
            instance = nullptr;
        }
        static_cast<void>(cudaGraphDestroy(graph));
    }
    if (instance == nullptr) {
        static_cast<void>(cudaGetLastError());  // or the next launch would report it
        return nullptr;
    }
    return {instance, [](cudaGraphExec_t handle) {
                if (!CUDARuntime::isExiting()) {
                    static_cast<void>(cudaGraphExecDestroy(handle));
                }
            }};
}

bool LaunchGraph::isInstantiated() const {
    return std::any_of(mSegments.begin(), mSegments.end(), [](const Segment& segment) { return segment.instance; });
}

Status LaunchGraph::launch(void* stream) const {
    for (const Segment& segment : mSegments) {
        if (segment.instance == nullptr) {
            OPGEN_TRY(launchKernels(segment.launches, stream));
            continue;
        }
        const cudaError_t error = cudaGraphLaunch(segment.instance.get(), static_cast<cudaStream_t>(stream));
        if (error != cudaSuccess) {
            static_cast<void>(cudaGetLastError());  // or the next launch would report it
            return {std::string("replaying a graph: ") + cudaGetErrorString(error)};
        }
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
