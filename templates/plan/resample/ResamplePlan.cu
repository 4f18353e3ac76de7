#include "plan/resample/ResamplePlan.hpp"

#include <algorithm>
#include <cmath>

namespace MNN::CUDA::inline opgen {
namespace {

// Each thread computes up to max(kBaseBandHeight, taps^2) rows, while a multiprocessor keeps kTargetThreadsPerSm
// threads. More taps reuse more: on an H100, 4 rows were 4% faster than 8 with two taps, and 16 rows 9% with four.
constexpr int64_t kBaseBandHeight = 4;
constexpr int64_t kTargetThreadsPerSm = 2048;

// Coordinates are floats, which represent pixel indices exactly up to this limit.
constexpr int64_t kMaxExtent = 1 << 24;

Status checkInputs(const Problem& problem) {
    const TensorType& input = problem.inputs[0];
    const int minRank = problem.inputs.size() > 1 ? 4 : 3;
    if (!input.isPacked() || input.rank() < minRank || input.rank() > minRank + 1) {
        return {"the input must be NC4HW4, of rank " + std::to_string(minRank) + " or " + std::to_string(minRank + 1)};
    }
    for (int axis = 2; axis < input.rank(); ++axis) {
        OPGEN_TRY(require(input.shape[axis] > 0 && input.shape[axis] <= kMaxExtent,
                          "an image's extents must be from 1 to 2^24"));
    }
    const TensorType& grid = problem.inputs.back();
    const bool isValidGrid = !grid.isPacked() && grid.rank() == input.rank() && grid.shape[0] == input.shape[0] &&
                             grid.shape.back() == input.rank() - 2;
    return require(problem.inputs.size() == 1 || isValidGrid,
                   "the grid must be dense, with the input's rank and batch, and end in the coordinates");
}

}  // namespace

Status getResampleShape(const Problem& problem, const ResampleRequest& request, Ints& shape) {
    OPGEN_TRY(checkInputs(problem));
    shape = problem.inputs[0].shape;
    if (problem.inputs.size() > 1) {
        std::copy(problem.inputs[1].shape.begin() + 1, problem.inputs[1].shape.end() - 1, shape.begin() + 2);
        return {};
    }
    for (size_t axis = 2; axis < shape.size(); ++axis) {
        const int64_t requested = axis == 2 ? request.height : request.width;
        const double step = axis == 2 ? request.stepY : request.stepX;
        const double extent = requested != 0 ? requested : std::round(shape[axis] / step);
        OPGEN_TRY(require(extent >= 1 && extent <= kMaxExtent,
                          "the output's extents, given or derived from the steps, must be from 1 to 2^24"));
        shape[axis] = static_cast<int64_t>(extent);
    }
    return {};
}

Status planResample(const Problem& problem, const ResampleRequest& request, Plan& plan) {
    const TensorType& input = problem.inputs[0];
    const TensorType& output = problem.outputs[0];
    const bool hasGrid = problem.inputs.size() > 1;
    ResampleRequest resolved = request;
    resolved.height = std::max<int64_t>(output.getExtent(2), 1);
    resolved.width = std::max<int64_t>(output.getExtent(3), 1);
    Ints shape;
    OPGEN_TRY(getResampleShape(problem, resolved, shape));
    OPGEN_TRY(requireOutputs(problem, shape, true));
    if (output.count() == 0) {
        return {};
    }

    const int64_t vectors = (shape[1] + input.padding()) * getElementSize(input.dtype) / kVectorBytes;
    const int64_t points = output.count() / (shape[0] * shape[1]);
    const int64_t rows = hasGrid ? 1 : resolved.height;
    const int64_t threads = shape[0] * points * vectors;
    const int64_t bandHeight = std::clamp<int64_t>(threads / (kTargetThreadsPerSm * plan.device().multiprocessorCount),
                                                   1, std::max(kBaseBandHeight, request.taps * request.taps));
    ResampleParams params{};
    params.itemCount = static_cast<uint32_t>(threads / rows * ceilDiv(rows, bandHeight));
    params.vectors = makeFastDivmod(vectors);
    params.columns = makeFastDivmod(points / rows);
    params.bands = makeFastDivmod(ceilDiv(rows, bandHeight));
    params.bandHeight = static_cast<uint32_t>(bandHeight);
    params.rows = static_cast<uint32_t>(rows);
    params.channels = static_cast<uint32_t>(shape[1]);
    params.inputPitch = params.outputPitch = static_cast<uint32_t>(shape[1] + input.padding());
    params.spatialRank = static_cast<uint32_t>(input.rank() - 2);
    params.zeroOutside = request.zeroOutside;
    params.reflects = request.reflects;
    if (hasGrid) {
        for (int axis = 0; axis < 3; ++axis) {
            const int extent = axis < input.rank() - 2 ? static_cast<int>(input.shape[input.rank() - 1 - axis]) : 1;
            params.axes[axis] = {extent, 0.5f * (extent - request.cornersAligned), 0.5f * (extent - 1),
                                 request.coefficient};
        }
    } else {
        const auto makeUniformAxis = [&](int axis, float step, float offset) -> ResampleAxis {
            const int extent = static_cast<int>(input.getExtent(axis));
            return {extent, step != 0 ? step : static_cast<float>(extent) / output.getExtent(axis), offset,
                    request.coefficient};
        };
        params.axes[0] = makeUniformAxis(3, request.stepX, request.offsetX);
        params.axes[1] = makeUniformAxis(2, request.stepY, request.offsetY);
    }
    plan.addLaunch(request.getKernelName(hasGrid ? KernelVariant::Points : KernelVariant::Rows),
                   ceilDiv(params.itemCount, kBlockSize), params,
                   {Pointer{&params.input, 0, &params.inputPitch}, Pointer{&params.grid, hasGrid ? 1 : kNoBuffer},
                    Pointer{&params.output, plan.output(), &params.outputPitch}});
    return {};
}

}  // namespace MNN::CUDA::inline opgen
