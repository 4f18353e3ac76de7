// Runs a planner, and inspects the launches of its plan.
#pragma once

#include "TestSupport.hpp"

// Returns a request for the kernels op_<variant>_f32.
template <typename Request>
Request makeRequest() {
    Request request{};
    request.op = "op";
    request.types = "f32";
    return request;
}

template <typename Params>
struct PlannerResult : Plan {
    std::string error;

    template <typename Planner, typename Request>
    PlannerResult(Planner planner, const Problem& problem, const Request& request) : Plan(problem) {
        error = planner(problem, request, *this).reason;
    }

    // Returns the error, or "<variant>:<blocks>" for each launch. A kernel of another op is listed as "copy".
    std::string formatLaunches() const {
        std::string text;
        for (const Launch& launch : launches()) {
            const std::string variant = launch.kernel.substr(3, launch.kernel.rfind('_') - 3);
            text += text.empty() ? "" : " ";
            text += launch.kernel.rfind("op_", 0) == 0 ? variant + ":" + std::to_string(launch.blocks) : "copy";
        }
        return error.empty() ? text : error;
    }

    template <typename Result = Params>
    Result getParams(size_t launch = 0) const {
        return ::getParams<Result>(launches().at(launch));
    }

    // Returns the buffer bound to each of the pointer `members`, or kNoBuffer.
    template <typename... Members>
    Ints getBuffers(size_t launch, Members... members) const {
        const Params params{};
        return {getBufferAt(
            launch, reinterpret_cast<const char*>(&(params.*members)) - reinterpret_cast<const char*>(&params))...};
    }

    BufferId getBufferAt(size_t launch, size_t offset) const {
        return getBoundBuffer(launches().at(launch), offset);
    }

    Ints getScratchBytes() const {
        Ints sizes;
        for (BufferId buffer = firstScratch(); buffer < bufferCount(); ++buffer) {
            sizes.push_back(bytes(buffer));
        }
        return sizes;
    }
};

inline bool isSameLaunch(const Launch& a, const Launch& b) {
    const auto isSameBinding = [](const auto& x, const auto& y) {
        return x.offset == y.offset && x.buffer == y.buffer;
    };
    return a.kernel == b.kernel && a.blocks == b.blocks && a.params == b.params &&
           std::equal(a.bindings.begin(), a.bindings.end(), b.bindings.begin(), b.bindings.end(), isSameBinding);
}
