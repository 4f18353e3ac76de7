// A C interface to a generated planner, for the runners. A request is an array of doubles:
//   the members of DeviceLimits; the input count; per input: dtype, layout, first value, rank, extents;
//   the outputs' layout, count and dtypes; then the attributes, with lists and strings prefixed by their length.
// The response is JSON, and contains each launch's parameter bytes and the byte offsets of their pointers.
#pragma once

#include "plan/Command.hpp"
#include "plan/Expression.hpp"
#include "plan/copy/RegionPlan.hpp"

namespace MNN::CUDA::inline opgen {

class RequestReader {
public:
    explicit RequestReader(const double* numbers) : mNext(numbers) {}

    template <typename T>
    T take() {
        return static_cast<T>(*mNext++);
    }

    template <typename T>
    void read(T& value) {
        value = take<T>();
    }

    template <typename T>
    void read(std::vector<T>& values) {
        values.resize(take<size_t>());
        for (T& value : values) {
            read(value);
        }
    }

    template <typename T>
    void read(T (&values)[3]) {
        readAll(values[0], values[1], values[2]);
    }

    void read(std::string& text) {
        std::vector<int> characters;
        read(characters);
        text.assign(characters.begin(), characters.end());
    }

    void read(CopyRegion& region) {
        auto& [input, source, target, size] = region;
        readAll(input, source.offset, source.stride, target.offset, target.stride, size);
    }

    void read(LoopCommand& command) {
        command.views.resize(take<size_t>());
        read(command.size);
        for (LoopView& view : command.views) {
            readAll(view.buffer, view.offset, view.stride, view.step, view.indices);
        }
        readAll(command.operation, command.fuse);
    }

    template <typename... T>
    void readAll(T&... values) {
        (read(values), ...);
    }

    Problem readProblem(std::vector<double>& scalars) {
        Problem problem;
        readAll(problem.device.multiprocessorCount, problem.device.tensorCoreSharedBytes, problem.device.allowTf32,
                problem.device.forcedTile);
        problem.inputs.resize(take<size_t>());
        for (TensorType& input : problem.inputs) {
            readAll(input.dtype, input.layout, scalars.emplace_back(), input.shape);
        }
        const auto layout = take<Layout>();
        problem.outputs.resize(take<size_t>());
        for (TensorType& output : problem.outputs) {
            read(output.dtype);
            output.layout = layout;
        }
        return problem;
    }

private:
    const double* mNext;
};

inline std::string toHex(const void* data, size_t bytes) {
    static const char kDigits[] = "0123456789abcdef";
    std::string text;
    for (const auto* byte = static_cast<const unsigned char*>(data); bytes-- > 0; ++byte) {
        text += {kDigits[*byte >> 4], kDigits[*byte & 15]};
    }
    return text;
}

inline std::string toJson(const Problem& problem, Plan& plan, const FusionRole& role) {
    std::string constants;
    for (const auto& [buffer, values] : plan.constants()) {
        constants += (constants.empty() ? "[" : ", [") + std::to_string(buffer) + ", \"" +
                     toHex(values.data(), plan.bytes(buffer)) + "\"]";
    }
    Ints bytes;
    for (BufferId buffer = 0; buffer < plan.bufferCount(); ++buffer) {
        bytes.push_back(plan.bytes(buffer));
    }
    std::string launches;
    for (const Launch& launch : plan.launches()) {
        const std::string params = toHex(launch.params.data(), launch.params.size());
        Ints bindings;
        for (const Launch::Binding& binding : launch.bindings) {
            bindings.insert(bindings.end(), {static_cast<int64_t>(binding.offset), binding.buffer});
        }
        launches += std::string(launches.empty() ? "" : ", ") + "[\"" + launch.kernel + "\", " +
                    std::to_string(launch.blocks) + ", " + std::to_string(kBlockSize) + ", " +
                    std::to_string(launch.sharedBytes) + ", \"" + params + "\", " + formatInts(bindings) + "]";
    }
    return "{\"shape\": " + formatInts(problem.outputs[0].shape) + ", \"bytes\": " + formatInts(bytes) +
           ", \"launches\": [" + launches + "], \"constants\": [" + constants + "], \"role\": [" +
           std::to_string(static_cast<int>(role.kind)) + ", \"" + toHex(&role.low, sizeof(float)) +
           toHex(&role.high, sizeof(float)) + "\"]}";
}

// Returns JSON, or "!" and the reason why the problem is unsupported. Valid until the thread's next call.
template <typename OpPlan>
const char* serializePlan(Problem problem, const typename OpPlan::Attributes& attributes,
                          const std::vector<double>& scalars, const FusionRole& role = {}) {
    static thread_local std::string response;
    const Status status = [&]() -> Status {
        OPGEN_TRY(OpPlan::checkTypes(problem, attributes));
        OPGEN_TRY(requireIndexable(problem));
        OPGEN_TRY(OpPlan::getOutputShape(problem, attributes, scalars.data(), problem.outputs[0].shape));
        for (TensorType& output : problem.outputs) {
            output.shape = problem.outputs[0].shape;
        }
        OPGEN_TRY(requireIndexable(problem));
        Plan plan(problem);
        OPGEN_TRY(OpPlan::build(problem, attributes, plan));
        OPGEN_TRY(checkGridSizes(plan.launches()));
        response = toJson(problem, plan, role);
        return {};
    }();
    if (!status.ok()) {
        response = "!" + status.reason;
    }
    return response.c_str();
}

}  // namespace MNN::CUDA::inline opgen
