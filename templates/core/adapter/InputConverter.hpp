// MNN inserts no copy between two backends of one forward type, even if their precision modes or devices differ.
// This converts such inputs: results of other Modules and expressions, and constants shared with a clone.
#pragma once

#include <map>
#include <memory>

#include "core/CUDABackend.hpp"
#include "plan/Problem.hpp"

namespace MNN::CUDA::inline opgen {

class InputConverter {
public:
    explicit InputConverter(CUDABackend& backend) : mBackend(backend) {}

    // Returns `input` if it is on the backend's device and any floats in it are stored as `floatType`, and otherwise
    // a converted copy. If `needsValues`, the copy is up to date for this run. If it cannot be allocated, it has a
    // null address.
    Tensor* convert(Tensor* input, DataType floatType, bool needsValues);

    void beginRun() {
        ++mRunCount;
    }

    // The copies are invalid after a resize.
    void clear() {
        mCopies.clear();
    }

private:
    struct Copy {
        std::unique_ptr<Tensor> tensor;
        int64_t runIndex = -1;  // of the last conversion
    };

    bool isReadable(const Tensor* input, DataType floatType) const;

    CUDABackend& mBackend;
    std::map<std::pair<const Tensor*, DataType>, Copy> mCopies;
    int64_t mRunCount = 0;
};

}  // namespace MNN::CUDA::inline opgen
