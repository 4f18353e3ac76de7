#include "plan/map/MapPlan.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "plan/NodeKind.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

struct Axis {
    int64_t size;
    std::array<int64_t, kMapInputs> stride;
};

// Returns the output's axes in storage order, innermost first, with each input's stride along them.
std::vector<Axis> getStorageAxes(const Problem& problem) {
    const TensorType& output = problem.outputs[0];
    std::vector<Axis> axes;
    for (int64_t extent : output.shape) {
        axes.push_back({extent, {}});
    }
    for (size_t input = 0; input < problem.inputs.size(); ++input) {
        const TensorType& operand = problem.inputs[input];
        const Ints strides = operand.strides();
        for (int axis = 0; axis < operand.rank(); ++axis) {
            if (operand.shape[axis] != 1) {
                axes[axis + output.rank() - operand.rank()].stride[input] = strides[axis];
            }
        }
    }
    if (output.isPacked()) {
        std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
    }
    std::reverse(axes.begin(), axes.end());
    return axes;
}

// Removes axes of size 1, and merges adjacent axes that are contiguous in every input. A padded innermost axis is never
// merged, since the kernel identifies padding by the coordinate along it.
std::vector<Axis> coalesceAxes(const std::vector<Axis>& axes, bool isPadded) {
    std::vector<Axis> result;
    for (const Axis& axis : axes) {
        if (axis.size == 1 && !(isPadded && result.empty())) {
            continue;
        }
        bool isContiguous = result.size() > (isPadded ? 1u : 0u);
        for (int input = 0; isContiguous && input < kMapInputs; ++input) {
            isContiguous = axis.stride[input] == result.back().stride[input] * result.back().size;
        }
        if (isContiguous) {
            result.back().size *= axis.size;
        } else {
            result.push_back(axis);
        }
    }
    if (result.empty()) {
        result.push_back({1, {}});
    }
    return result;
}

// Whether `input` supplies an aligned pack, or one broadcast value, for every pack of the output.
bool isVectorizable(const TensorType& operand, int input, const std::vector<Axis>& axes, int lanes, bool isPadded) {
    if (axes[0].stride[input] == 0) {
        return true;
    }
    // A pack that ends in the output's padding must still end within the input.
    const bool hasFullPacks = !isPadded || operand.storedCount() % lanes == 0;
    return axes[0].stride[input] == 1 && hasFullPacks &&
           std::all_of(axes.begin() + 1, axes.end(), [&](const Axis& axis) { return axis.stride[input] % lanes == 0; });
}

bool hasOutputStrides(int input, const std::vector<Axis>& axes) {
    int64_t stride = 1;
    for (const Axis& axis : axes) {
        if (axis.stride[input] != stride) {
            return false;
        }
        stride *= axis.size;
    }
    return true;
}

int getLaneCount(const Problem& problem) {
    int maxInputBytes = 1;
    for (const TensorType& input : problem.inputs) {
        maxInputBytes = std::max(maxInputBytes, getElementSize(input.dtype));
    }
    return getMapLanes(getElementSize(problem.outputs[0].dtype), maxInputBytes);
}

Status requireBroadcastable(std::vector<TensorType> operands, const TensorType& output) {
    operands.push_back(output);
    Ints shape;
    OPGEN_TRY(getBroadcastShape(operands, shape));
    return require(shape == output.shape, "the inputs do not broadcast to the output's shape");
}

// Adds per-channel `values` as a constant packed input of shape [1, C, 1, ...], in fp32 at every precision.
Status addChannelInput(std::vector<float> values, Problem& problem, Plan& plan, std::vector<BufferId>& inputs) {
    const TensorType& output = problem.outputs[0];
    TensorType operand = {DataType::Float32, Layout::Packed, {}};
    if (values.size() > 1) {
        if (output.rank() < 2 || output.shape[1] != static_cast<int64_t>(values.size())) {
            return {std::to_string(values.size()) + " per-channel values do not fit shape " + formatInts(output.shape)};
        }
        operand.shape.assign(output.shape.size(), 1);
        operand.shape[1] = output.shape[1];
    }
    values.resize(operand.storedCount());
    inputs.push_back(plan.addConstant(values));
    problem.inputs.push_back(operand);
    return {};
}

// `problem` includes the per-channel inputs, and `inputs` has the buffer of each. A variadic op is folded over them.
void setMapNodeKind(const Problem& problem, const std::vector<BufferId>& inputs, const MapRequest& request,
                    ParamsView opParams, Plan& plan) {
    const TensorType& output = problem.outputs[0];
    if (request.kind == MapKind::Sequence || output.count() == 0 ||
        getElementSize(output.dtype) < (isFloat(output.dtype) ? 2 : 4)) {
        return;
    }
    std::vector<uint32_t> attributes(ceilDiv(request.attributeBytes, sizeof(uint32_t)));
    std::copy_n(opParams.data, request.attributeBytes, reinterpret_cast<char*>(attributes.data()));
    if (request.role.kind == FusionKind::Conversion && problem.inputs[0].dtype == output.dtype) {
        setNodeKind(plan, CopyNode{{makeBroadcastView(0, problem.inputs[0], output)}});
        return;
    }
    Expression expression;
    Term term = {Term::Kind::Operation, getComputeType(output.dtype), {}, request.op, {}, std::move(attributes)};
    term.kernelTypes = request.types;
    for (const TensorType& input : problem.inputs) {
        term.storedTypes.push_back(input.dtype);
    }
    term.storedTypes.push_back(output.dtype);
    term.role = isFloat(output.dtype) ? request.role : FusionRole{};
    for (size_t index = 0; index < inputs.size(); ++index) {
        const TensorType& input = problem.inputs[index];
        if (request.isVariadic && index > 1) {
            term.arguments = {expression.addTerm(term)};
        }
        term.arguments.push_back(expression.addLoad(makeBroadcastView(inputs[index], input, output), input.dtype));
    }
    expression.addTerm(std::move(term));
    setNodeKind(plan, ElementwiseNode{std::move(expression)});
}

// Folds a variadic op over more inputs than a kernel takes. Each launch continues from the result of the one before.
Status planFold(const Problem& problem, const MapRequest& request, ParamsView opParams, MapParams& params, Plan& plan) {
    const TensorType& output = problem.outputs[0];
    const auto inputCount = static_cast<BufferId>(problem.inputs.size());
    Problem part = {{problem.inputs[0]}, {output}, problem.device};
    std::vector<BufferId> buffers = {0};
    for (BufferId input = 1; input < inputCount; ++input) {
        part.inputs.push_back(problem.inputs[input]);
        buffers.push_back(input);
        if (buffers.size() == kMapInputs || input + 1 == inputCount) {
            Plan partPlan(part);
            OPGEN_TRY(planMap(part, request, opParams, params = {}, partPlan));
            buffers.push_back(input + 1 == inputCount ? plan.output() : plan.addScratch(output.storedBytes()));
            plan.append(std::move(partPlan), buffers);
            part.inputs = {output};
            buffers = {buffers.back()};
        }
    }
    buffers.resize(inputCount);
    std::iota(buffers.begin(), buffers.end(), 0);
    setMapNodeKind(problem, buffers, request, opParams, plan);
    return {};
}

}  // namespace

Status getBroadcastShape(const std::vector<TensorType>& inputs, Ints& shape) {
    shape.clear();
    for (const TensorType& input : inputs) {
        const Ints previous = shape;
        shape.insert(shape.begin(), std::max(input.shape.size(), shape.size()) - shape.size(), 1);
        for (size_t axis = 0; axis < input.shape.size(); ++axis) {
            int64_t& extent = shape[axis + shape.size() - input.shape.size()];
            if (extent == 1) {
                extent = input.shape[axis];
            } else if (input.shape[axis] != 1 && input.shape[axis] != extent) {
                return {"shapes " + formatInts(previous) + " and " + formatInts(input.shape) + " do not broadcast"};
            }
        }
    }
    return {};
}

Status requireScalar(const char* name, const TensorType& operand) {
    if (operand.count() != 1) {
        return {std::string(name) + " must be a scalar, but has shape " + formatInts(operand.shape)};
    }
    return {};
}

Status getVectorShape(double length, Ints& shape) {
    OPGEN_TRY(require(!std::isnan(length), "the output's length is not a number"));
    if (length > kMaxElements) {
        return {"the output's length is above the limit of " + std::to_string(kMaxElements) + " elements"};
    }
    shape = {static_cast<int64_t>(std::max(length, 0.0))};
    return {};
}

Status planMap(const Problem& original, const MapRequest& request, ParamsView opParams, MapParams& params, Plan& plan) {
    if (request.isVariadic && original.inputs.size() > kMapInputs) {
        return planFold(original, request, opParams, params, plan);
    }
    Problem problem = original;  // gains the per-channel inputs
    OPGEN_TRY(requireIndexable(problem));
    const TensorType& output = problem.outputs[0];
    params.inputCount = static_cast<int>(problem.inputs.size());
    std::vector<BufferId> inputs(params.inputCount);
    std::iota(inputs.begin(), inputs.end(), 0);
    for (const std::vector<float>& values : request.channels) {
        OPGEN_TRY(addChannelInput(values, problem, plan, inputs));
    }
    for (size_t index = 0; index < problem.inputs.size(); ++index) {
        TensorType& input = problem.inputs[index];
        if (input.shape == output.shape && input.isPacked() == output.isPacked()) {
            params.sameLayoutMask |= 1u << index;
        } else if (input.count() == 1) {
            input.shape.clear();  // a scalar may have a higher rank than the output
        }
    }
    OPGEN_TRY(requireBroadcastable(problem.inputs, output));
    const int64_t count = output.storedCount();
    if (count == 0) {
        return {};
    }

    const bool isPadded = output.padding() > 0;
    std::vector<Axis> axes = coalesceAxes(getStorageAxes(problem), isPadded);
    params.validColumns = static_cast<uint32_t>(axes[0].size);
    axes[0].size += output.padding();

    int lanes = getLaneCount(problem);
    int packs = kMapPacks;
    bool canVectorize = axes.size() == 1 || axes[0].size % lanes == 0;
    for (int input = 0; input < static_cast<int>(problem.inputs.size()); ++input) {
        canVectorize = canVectorize && isVectorizable(problem.inputs[input], input, axes, lanes, isPadded);
        params.sameLayoutMask |= count == 1 || hasOutputStrides(input, axes) ? 1u << input : 0u;
    }
    KernelVariant variant{};
    if (request.kind == MapKind::Sequence) {
        variant = KernelVariant::Sequence;
        packs = kSequencePacks;
    } else if (params.sameLayoutMask + 1 == 1u << problem.inputs.size()) {
        variant = KernelVariant::Flat;
        packs = problem.inputs.size() == 1 ? kUnaryPacks : kMapPacks;
    } else if (request.kind == MapKind::SameLayout) {
        return {"the inputs must have the shape and layout of the output"};
    } else if (canVectorize) {
        variant = KernelVariant::Vector;
    } else if (!isPadded && axes[0].size >= lanes) {
        variant = KernelVariant::Unaligned;
        packs = kUnalignedPacks;
    } else {
        variant = KernelVariant::Scalar;
        lanes = 1;
        packs = kMapScalars;
    }

    params.count = static_cast<uint32_t>(count);
    params.tailStart = static_cast<uint32_t>(count / lanes * lanes);
    params.packBlocks = static_cast<uint32_t>(ceilDiv(count / lanes, packs * kBlockSize));
    params.rank = static_cast<int>(axes.size());
    for (int axis = 0; axis < params.rank; ++axis) {
        params.axes[axis].size = makeFastDivmod(axes[axis].size);
        for (int input = 0; input < kMapInputs; ++input) {
            params.axes[axis].stride[input] = static_cast<uint32_t>(axes[axis].stride[input]);
        }
    }
    std::vector<Pointer> pointers = {Pointer{&params.output, plan.output()}};
    for (size_t input = 0; input < kMapInputs; ++input) {
        pointers.push_back({&params.inputs[input], input < inputs.size() ? inputs[input] : 0});
    }
    const int64_t blocks = params.packBlocks + (params.tailStart < params.count ? 1 : 0);
    plan.addLaunch(request.getKernelName(variant), blocks, opParams, pointers);
    setMapNodeKind(problem, inputs, request, opParams, plan);
    return {};
}

}  // namespace MNN::CUDA::inline opgen
