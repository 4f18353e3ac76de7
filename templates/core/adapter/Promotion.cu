#include "core/adapter/Promotion.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "MNN_generated.h"
#include "core/TensorUtils.hpp"
#include "glue/Core.hpp"
#include "glue/Tensors.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// The kinds of path that a tensor may be on, as a set.
using Paths = unsigned;
constexpr Paths kExpandedPath = 1;
constexpr Paths kRootPath = 2;
constexpr Paths kPositionPath = 4;

struct PromotableCommand {
    const std::vector<Tensor*>& inputs;
    Tensor* output;
    BackendExecution* execution;
    RangeEffects effects;
};

// The state of a tensor that a command of the backend writes.
struct PathState {
    Paths reached = 0;   // from their start
    Paths required = 0;  // those that also reach their end
    bool isPromotable = false;
};

using PathStates = std::unordered_map<const Tensor*, PathState>;

bool isFloatTensor(const Tensor* tensor) {
    return tensor->getType() == halide_type_of<float>();
}

// Whether a matrix product has an inner size of 1. A convolution's weights are not among its inputs.
bool isOuterProduct(const std::vector<Tensor*>& inputs, const Tensor* output) {
    return inputs.size() > 1 && std::all_of(inputs.begin(), inputs.begin() + 2, [&](const Tensor* input) {
               const int rank = input->dimensions();
               const bool isVector = rank < 2 || input->length(rank - 1) == 1 || input->length(rank - 2) == 1;
               return isVector && input->elementSize() <= output->elementSize();
           });
}

// Narrows an op's effects to those that it has on these operands.
RangeEffects resolveEffects(RangeEffects effects, const std::vector<Tensor*>& inputs, const Tensor* output) {
    if (effects & RangeEffect::kContraction) {
        return isOuterProduct(inputs, output) ? RangeEffects{RangeEffect::kPreserves} : 0;
    }
    if ((effects & RangeEffect::kProduct) && std::count(inputs.begin() + 1, inputs.end(), inputs.front()) > 0) {
        return effects | RangeEffect::kExpands;
    }
    const auto* exponent = (effects & RangeEffect::kPower) ? CUDABackend::getExactValues(inputs.back()) : nullptr;
    if (exponent != nullptr && exponent->size() == 1) {
        return std::abs(exponent->front()) > 1 ? RangeEffect::kExpands : RangeEffect::kRoot;
    }
    return effects;
}

// Returns the paths that end at an op with `effects`.
Paths getEndingPaths(RangeEffects effects) {
    return ((effects & (RangeEffect::kLogarithm | RangeEffect::kRoot | RangeEffect::kQuotient)) ? kExpandedPath : 0) |
           ((effects & (RangeEffect::kProduct | RangeEffect::kQuotient)) ? kRootPath : 0) |
           ((effects & RangeEffect::kPeriodic) ? kPositionPath : 0);
}

Paths getReachedPaths(const Tensor* tensor, const PathStates& states) {
    const auto state = states.find(tensor);
    if (state != states.end() && isFloatTensor(tensor)) {
        return state->second.reached;
    }
    return kPositionPath | (isPromoted(tensor) ? kExpandedPath : 0);
}

// Returns the paths that start at `command` or continue through it.
Paths propagatePaths(const PromotableCommand& command, const PathStates& states) {
    Paths ofAny = 0;
    Paths ofAllVariables = ~Paths{0};
    for (const Tensor* input : command.inputs) {
        const Paths paths = getReachedPaths(input, states);
        ofAny |= paths;
        ofAllVariables &= CUDABackend::getExactValues(input) != nullptr ? ~Paths{0} : paths;
    }
    const RangeEffects effects = command.effects;
    const Paths continued = ofAny & (kExpandedPath | ofAllVariables);
    const bool isUnbounded =
        effects & (RangeEffect::kExpands | RangeEffect::kPreserves | RangeEffect::kLogarithm | RangeEffect::kRoot);
    return (continued & ((effects & RangeEffect::kPreserves) ? kExpandedPath | kRootPath : 0)) |
           (continued & (isUnbounded ? kPositionPath : 0)) | ((effects & RangeEffect::kExpands) ? kExpandedPath : 0) |
           ((effects & RangeEffect::kRoot) && (ofAny & kExpandedPath) ? kRootPath : 0);
}

bool hasPromotedInput(const PromotableCommand& command) {
    return std::any_of(command.inputs.begin(), command.inputs.end(), isPromoted);
}

// Demotes every command, and returns those that can be promoted.
std::vector<PromotableCommand> demoteCommands(const std::vector<const MNN::Command*>& commands, const Backend* backend,
                                              std::vector<const MNN::Command*>& others) {
    std::vector<PromotableCommand> promotable;
    for (const MNN::Command* command : commands) {
        const std::vector<Tensor*>& inputs = command->workInputs;
        for (Tensor* output : command->workOutputs) {
            setPromoted(output, false);
        }
        const bool isOwn = command->op->type() != OpType_Copy && command->execution->backend() == backend;
        auto* execution = isOwn ? static_cast<BackendExecution*>(command->execution.get()) : nullptr;
        if (execution == nullptr || !execution->isPromotable) {
            others.push_back(command);
            continue;
        }
        execution->isPromoted = false;
        Tensor* output = command->workOutputs[0];
        const bool isFunction = command->workOutputs.size() == 1 && !inputs.empty() &&
                                std::count(inputs.begin(), inputs.end(), output) == 0;
        promotable.push_back(
            {inputs, output, execution, isFunction ? resolveEffects(execution->getRangeEffects(), inputs, output) : 0});
    }
    return promotable;
}

// Finds the paths that reach each output, and promotes the outputs of a Module at which one may continue.
PathStates findReachedPaths(const std::vector<PromotableCommand>& commands,
                            const std::vector<const MNN::Command*>& others, bool isModule) {
    std::unordered_set<const Tensor*> fixedType;  // read by a command that supports only the precision mode's type
    for (const MNN::Command* command : others) {
        fixedType.insert(command->workInputs.begin(), command->workInputs.end());
    }
    PathStates states;
    bool isInputPromoted = false;
    for (const PromotableCommand& command : commands) {
        isInputPromoted = isInputPromoted || (command.effects != 0 && hasPromotedInput(command));
        const Paths paths = propagatePaths(command, states);
        const auto* descriptor = TensorUtils::getDescribe(command.output);
        const bool hasFreeType = isFloatTensor(command.output) && fixedType.count(command.output) == 0;
        PathState& state = states[command.output];
        state.isPromotable = hasFreeType && descriptor->usage == Tensor::InsideDescribe::NORMAL;
        state.reached = state.isPromotable ? paths : paths & kPositionPath;

        const bool canOverflow =
            (command.effects & (RangeEffect::kExpands | RangeEffect::kNormalised)) == RangeEffect::kExpands;
        const auto readsOutput = [&](const PromotableCommand& other) {
            return std::count(other.inputs.begin(), other.inputs.end(), command.output) > 0;
        };
        if (isModule && hasFreeType && descriptor->usage == Tensor::InsideDescribe::OUTPUT && (paths & kExpandedPath) &&
            (isInputPromoted || canOverflow) && std::none_of(commands.begin(), commands.end(), readsOutput)) {
            TensorUtils::getDescribeOrigin(command.output)->mem = nullptr;  // it may be sized for 16 bits
            setPromoted(command.output, true);
            state.required = kExpandedPath;
        }
    }
    return states;
}

void promoteCommand(const PromotableCommand& command, PathStates& states) {
    const Paths required = states[command.output].required | getEndingPaths(command.effects);
    bool isRequired = isPromoted(command.output);
    bool hasOnlyPositions = true;
    bool hasConstant = false;
    for (Tensor* input : command.inputs) {
        const Paths paths = getReachedPaths(input, states) & required;
        const auto state = states.find(input);
        if (paths != 0 && state != states.end() && state->second.isPromotable) {
            state->second.required |= paths;
            setPromoted(input, true);
        }
        isRequired = isRequired || (paths != 0 && isPromoted(input));
        hasOnlyPositions = hasOnlyPositions && (paths & kPositionPath);
        hasConstant = hasConstant || CUDABackend::getExactValues(input) != nullptr;
    }
    command.execution->isPromoted = isRequired || (hasOnlyPositions && hasConstant);
}

}  // namespace

void promoteWideRangePaths(const std::vector<const MNN::Command*>& commands, const Backend* backend, bool isModule) {
    std::vector<const MNN::Command*> others;
    const std::vector<PromotableCommand> promotable = demoteCommands(commands, backend, others);
    const auto needsPaths = [](const PromotableCommand& command) {
        return (command.effects & (RangeEffect::kExpands | RangeEffect::kPeriodic)) || hasPromotedInput(command);
    };
    if (std::any_of(promotable.begin(), promotable.end(), needsPaths)) {
        PathStates states = findReachedPaths(promotable, others, isModule);
        std::for_each(promotable.rbegin(), promotable.rend(),
                      [&](const PromotableCommand& command) { promoteCommand(command, states); });
    }
}

}  // namespace MNN::CUDA::inline opgen
