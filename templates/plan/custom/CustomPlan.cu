#include "plan/custom/CustomPlan.hpp"

#include <cstdio>

#include "plan/copy/CopyPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

CustomTensor makeCustomTensor(const TensorType& operand) {
    CustomTensor tensor = {nullptr, operand.rank(), static_cast<int32_t>(operand.count()), {}};
    std::copy(operand.shape.begin(), operand.shape.end(), tensor.shape);
    return tensor;
}

// Whether `operand` has the same storage as its dense type.
bool isStoredDense(const TensorType& operand) {
    return operand.isFlat() && operand.padding() == 0;
}

Status prepareCompute(const TensorType& output, const CustomRequest& request, CustomParams& params) {
    const int lanes = getCustomLanes(getElementSize(output.dtype));
    const int64_t points = request.packed ? output.count() / output.shape[1] : output.count();
    const Ints extents = request.extents.empty() ? Ints{points} : request.extents;
    const TensorType grid = {output.dtype, Layout::Dense, extents};
    if (!requireIndexable(grid).ok() || grid.count() != points) {
        return {"the output's shape " + formatInts(output.shape) + " does not match the coordinates " +
                formatInts(extents)};
    }
    std::transform(extents.begin(), extents.end(), params.extents, makeFastDivmod);
    params.vectors = makeFastDivmod(request.packed ? (output.shape[1] + output.padding()) / lanes : 1);
    params.itemCount = static_cast<uint32_t>(request.packed ? points * params.vectors.value : ceilDiv(points, lanes));
    return {};
}

}  // namespace

int64_t extentsOf(const CustomTensor& tensor, int64_t begin, int64_t end) {
    int64_t product = 1;
    for (int64_t axis = std::max<int64_t>(begin, 0); axis < std::min<int64_t>(end, tensor.rank); ++axis) {
        product *= tensor.shape[axis];
    }
    return product;
}

std::string formatNumber(double number) {
    char text[32];
    std::snprintf(text, sizeof(text), "%.12g", number);
    return text;
}

void setTensorParams(const Problem& problem, CustomParams& params) {
    std::transform(problem.inputs.begin(), problem.inputs.end(), params.inputs, makeCustomTensor);
    params.output = makeCustomTensor(problem.outputs[0]);
}

Status planCustom(const Problem& problem, const CustomRequest& request, ParamsView opParams, CustomParams& params,
                  Plan& plan) {
    const TensorType& output = problem.outputs[0];
    if (request.packed) {
        const TensorType& image = problem.inputs[0];
        OPGEN_TRY(require(image.isPacked() && output.isPacked() && image.shape[1] == output.shape[1],
                          "the first input and the output must be NC4HW4, with the same channels"));
    }
    if (output.count() == 0) {
        return {};
    }
    std::vector<CustomRequest::Kernel> kernels = request.kernels;
    if (request.hasCompute) {
        OPGEN_TRY(prepareCompute(output, request, params));
        kernels.push_back({"compute", ceilDiv(params.itemCount, kBlockSize)});
    }
    for (const CustomRequest::Kernel& kernel : kernels) {
        OPGEN_TRY(require(kernel.blocks <= kMaxElements, "a kernel has too many blocks"));
    }

    std::vector<Pointer> pointers;
    for (BufferId buffer = 0; buffer < plan.output(); ++buffer) {
        const TensorType& input = problem.inputs[buffer];
        if (request.isInputRead[buffer] && input.count() > 0) {
            BufferId source = buffer;
            if (!isStoredDense(input) && !(request.packed && buffer == 0)) {
                source = plan.addScratch(input.toDense().storedBytes());
                planCopies(plan, {makeTensorCopy(buffer, input, input.toDense())}, source, input.dtype);
            }
            pointers.push_back({&params.inputs[buffer].data, source});
        }
    }
    for (size_t index = 0; index < request.scratchLengths.size(); ++index) {
        OPGEN_TRY(requireIndexable(TensorType{DataType::Int32, Layout::Dense, {request.scratchLengths[index]}}));
        const BufferId buffer = plan.addScratch(std::max<int64_t>(request.scratchLengths[index], 1) * sizeof(int32_t));
        pointers.push_back({&params.scratch[index], buffer});
    }
    const bool isStaged = !request.packed && !isStoredDense(output);
    const BufferId result = isStaged ? plan.addScratch(output.toDense().storedBytes()) : plan.output();
    pointers.push_back({&params.output.data, result});

    for (const auto& [name, blocks] : kernels) {
        if (blocks > 0) {
            plan.addLaunch(request.op + "_" + name + "_" + request.types, blocks, opParams, pointers);
        }
    }
    if (isStaged) {
        planFullCopies(plan, {makeTensorCopy(result, output.toDense(), output)}, plan.output(), output);
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
