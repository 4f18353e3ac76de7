// Plans pooling over a packed image. A window that covers the whole plane is planned as a reduction.
#pragma once

#include "kernel/window/WindowParams.hpp"
#include "plan/reduce/ReducePlan.hpp"

namespace MNN::CUDA::inline opgen {

struct WindowRequest : KernelRequest {
    bool global = false;  // one window covers the plane; the kernel, strides and pads are ignored
    int64_t kernelY = 1;
    int64_t kernelX = 1;
    int64_t strideY = 1;
    int64_t strideX = 1;
    int64_t top = 0;
    int64_t left = 0;
    int64_t bottom = 0;
    int64_t right = 0;
    bool same = false;      // SAME padding: ceil(extent / stride) outputs, with the smaller half of the padding first
    bool roundsUp = false;  // ceil mode: keeps a last window that extends past the padding
    bool countsPadding = false;  // a window's count includes the padding, but nothing beyond it
};

Status getWindowShape(const Problem& problem, const WindowRequest& request, Ints& shape);

// An optional second output receives each result's index within its plane.
Status planWindow(const Problem& problem, WindowRequest request, Plan& plan);

}  // namespace MNN::CUDA::inline opgen
