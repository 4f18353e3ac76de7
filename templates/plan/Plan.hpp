// What a planner returns: launches and scratch sizes. A plan holds no addresses, since MNN may move
// a tensor between runs without resizing.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <type_traits>

#include "kernel/Launch.hpp"
#include "plan/Problem.hpp"

namespace MNN::CUDA::inline opgen {

// An index into the problem's inputs, then its outputs, then scratch.
using BufferId = int;
constexpr BufferId kNoBuffer = -1;

// A pointer member of a parameter struct, and the buffer that it is bound to.
struct Pointer {
    const void* member;
    BufferId buffer;
    const uint32_t* pitch = nullptr;  // a member, if the kernel takes any aligned stride between the buffer's pixels
};

// An address in a buffer.
struct BufferAddress {
    BufferId buffer;
    int64_t displacement = 0;  // in bytes, and a multiple of kVectorBytes
};

// The bytes of a kernel's parameter struct.
struct ParamsView {
    template <typename Params>
    ParamsView(const Params& params) : data(reinterpret_cast<const char*>(&params)), size(sizeof(Params)) {
        static_assert(std::is_trivially_copyable_v<Params>);
    }

    ParamsView(const char* bytes, size_t byteCount) : data(bytes), size(byteCount) {}

    const char* data;
    size_t size;
};

// The base of the requests of families whose kernels are named <op>_<variant>_<types>.
struct KernelRequest {
    std::string op;
    std::string types;

    std::string getKernelName(KernelVariant variant) const {
        return formatKernelName(op, variant, types);
    }
};

struct Launch {
    struct Binding {
        size_t offset;
        BufferId buffer;
        int64_t displacement = 0;  // as in BufferAddress
        size_t pitchOffset = 0;    // of Pointer::pitch, or 0
    };

    std::string kernel;
    unsigned blocks;
    std::vector<char> params;
    std::vector<Binding> bindings;
    unsigned sharedBytes;                // dynamic
    const KernelEntry* entry = nullptr;  // set by resolveKernels

    void remapBuffers(const std::vector<BufferId>& mapping) {
        for (Binding& binding : bindings) {
            binding.buffer = mapping[binding.buffer];
        }
    }

    void remapBuffers(const std::vector<BufferAddress>& mapping) {
        for (Binding& binding : bindings) {
            binding.displacement += mapping[binding.buffer].displacement;
            binding.buffer = mapping[binding.buffer].buffer;
        }
    }
};

inline Status checkGridSizes(const std::vector<Launch>& launches) {
    for (const Launch& launch : launches) {
        if (launch.blocks > kMaxBlocks) {
            return {launch.kernel + " needs " + std::to_string(launch.blocks) + " blocks, above the grid limit of " +
                    std::to_string(kMaxBlocks)};
        }
    }
    return {};
}

struct NodeKind;

using Constants = std::map<BufferId, std::vector<int32_t>>;

class Plan {
public:
    Plan() = default;

    explicit Plan(const Problem& problem)
        : mDevice(problem.device), mFirstOutput(static_cast<BufferId>(problem.inputs.size())) {
        for (const auto* types : {&problem.inputs, &problem.outputs}) {
            for (const TensorType& type : *types) {
                mBytes.push_back(type.storedBytes());
            }
        }
        mFirstScratch = bufferCount();
    }

    const DeviceLimits& device() const {
        return mDevice;
    }

    BufferId output(int index = 0) const {
        return mFirstOutput + index;
    }

    BufferId firstScratch() const {
        return mFirstScratch;
    }

    int bufferCount() const {
        return static_cast<int>(mBytes.size());
    }

    int64_t bytes(BufferId buffer) const {
        return mBytes[buffer];
    }

    // Scratch is uninitialised when the first launch starts, and dead after the last.
    BufferId addScratch(int64_t bytes) {
        mBytes.push_back(bytes);
        return bufferCount() - 1;
    }

    // A scratch buffer that holds these values whenever a launch runs. Kernels must not write it.
    template <typename T>
    BufferId addConstant(const std::vector<T>& values) {
        static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % sizeof(int32_t) == 0);
        const BufferId buffer = addScratch(values.size() * sizeof(T));
        mConstants[buffer].resize(bytes(buffer) / sizeof(int32_t));
        std::memcpy(mConstants[buffer].data(), values.data(), bytes(buffer));
        return buffer;
    }

    const Constants& constants() const {
        return mConstants;
    }

    // Launches run one after another, in the order in which they were added.
    void addLaunch(std::string kernel, int64_t blocks, ParamsView params, const std::vector<Pointer>& pointers,
                   int64_t sharedBytes = 0) {
        Launch launch{std::move(kernel),
                      static_cast<unsigned>(blocks),
                      {params.data, params.data + params.size},
                      {},
                      static_cast<unsigned>(sharedBytes)};
        const auto getOffset = [&](const void* member) {
            return static_cast<size_t>(member != nullptr ? static_cast<const char*>(member) - params.data : 0);
        };
        for (const Pointer& pointer : pointers) {
            if (pointer.buffer != kNoBuffer) {
                launch.bindings.push_back({getOffset(pointer.member), pointer.buffer, 0, getOffset(pointer.pitch)});
            }
        }
        mLaunches.push_back(std::move(launch));
        nodeKind.reset();
    }

    // Adds the launches of `part`, whose inputs and outputs are `buffers` here. Returns those followed by its scratch.
    // A later part without constants can be given that list, and then reuses the scratch.
    std::vector<BufferId> append(Plan part, std::vector<BufferId> buffers) {
        for (BufferId buffer = part.firstScratch(); buffer < part.bufferCount(); ++buffer) {
            if (part.mConstants.count(buffer) > 0) {
                buffers.push_back(addConstant(part.mConstants[buffer]));
            } else if (buffer < static_cast<BufferId>(buffers.size())) {
                mBytes[buffers[buffer]] = std::max(bytes(buffers[buffer]), part.bytes(buffer));
            } else {
                buffers.push_back(addScratch(part.bytes(buffer)));
            }
        }
        for (Launch& launch : part.mLaunches) {
            launch.remapBuffers(buffers);
            mLaunches.push_back(std::move(launch));
        }
        nodeKind.reset();
        return buffers;
    }

    std::vector<Launch>& launches() {
        return mLaunches;
    }

    const std::vector<Launch>& launches() const {
        return mLaunches;
    }

    std::shared_ptr<const NodeKind> nodeKind;  // what all its launches compute together, or null
    bool isInPlace = false;                    // it may read and write parts of any operand

private:
    DeviceLimits mDevice{};
    BufferId mFirstOutput = 0;
    BufferId mFirstScratch = 0;
    std::vector<int64_t> mBytes;
    std::vector<Launch> mLaunches;
    Constants mConstants;
};

}  // namespace MNN::CUDA::inline opgen
