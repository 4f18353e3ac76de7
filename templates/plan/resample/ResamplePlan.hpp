// Plans the resampling of a packed image, at uniform steps (resize) or at the points of a grid.
#pragma once

#include "kernel/resample/ResampleParams.hpp"
#include "plan/Plan.hpp"

namespace MNN::CUDA::inline opgen {

struct ResampleRequest : KernelRequest {
    int64_t taps = 1;       // of the filter, along each axis
    float coefficient = 0;  // a parameter of the filter, which its `weight` formula may use

    // For uniform steps. A step of 0 is derived from the output's extent, and an extent of 0 from the step.
    float stepY = 0;
    float stepX = 0;
    float offsetY = 0;
    float offsetX = 0;
    int64_t height = 0;
    int64_t width = 0;

    // For a second input: a grid whose last axis holds x, y and optionally z, each normalised to [-1, 1].
    bool cornersAligned = false;  // -1 and 1 are the centres of the border pixels, not their outer edges
    bool zeroOutside = false;
    bool reflects = false;  // coordinates outside [-1, 1] are reflected into it
};

Status getResampleShape(const Problem& problem, const ResampleRequest& request, Ints& shape);
Status planResample(const Problem& problem, const ResampleRequest& request, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
