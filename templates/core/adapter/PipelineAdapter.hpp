// Corrects the bookkeeping of MNN's Pipeline where it is valid for the CPU backend only: the cached copies of a
// Module's inputs, and the descriptors of its outputs. No virtual function of Backend exposes either.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/Schedule.hpp"
#include "core/TensorUtils.hpp"

namespace MNN::CUDA::inline opgen {

class PipelineAdapter {
public:
    // Pipeline's constructor moves `pipeline` after this call. The adapter therefore keeps only what a move
    // preserves: pointers to the elements of a vector, and iterators of a map.
    PipelineAdapter(MNN::Schedule::PipelineInfo& pipeline, const Backend* backend);

    bool isModule() const {
        return std::next(mSentinels.first) != mSentinels.last;
    }

    // The commands of a run, in execution order.
    std::vector<const MNN::Command*> getCommands() const;

    // Whether the pipeline only derives a few indices from a scalar on the host, as MNN's loops do from their counter.
    // MNN reads such results on the host, so the device would add transfers and a synchronisation to each iteration.
    bool computesOnlyIndices() const;

    // Call after the Executions are created, and before MNN inserts copies between backends. MNN also gets here
    // from Pipeline's destructor, when the tensors no longer exist.
    void resetInputCopies();

    // Call at the end of a resize.
    void collectTensors();

    // Returns false if an output needs new memory and the allocation fails.
    bool beginRun();
    void endRun();

private:
    using Descriptor = Tensor::InsideDescribe::NativeInsideDescribe;
    using InputCopies = std::map<Tensor*, MNN::Schedule::TENSORCACHE>;

    template <typename Iterator>
    struct IteratorRange {
        Iterator first;
        Iterator last;

        Iterator begin() const {
            return first;
        }

        Iterator end() const {
            return last;
        }
    };

    // One entry for each input of a Module. Sessions and expressions have none.
    IteratorRange<InputCopies::iterator> getInputCopies() const {
        return {std::next(mSentinels.first), mSentinels.last};
    }

    void keepReadableOnCpu(Tensor* input, bool isReadDirectly);

    const Backend* mBackend;
    Backend* mCpuBackend;
    IteratorRange<const MNN::Schedule::OpCacheInfo*> mOps;
    IteratorRange<InputCopies::iterator> mSentinels;  // empty entries with the lowest and the highest key
    std::map<const Tensor*, std::weak_ptr<Descriptor>> mDescriptors;
    std::vector<Tensor*> mOutputs;
    // The borrowed inputs that a CPU op reads, and whether it reads them with no copy, which collectTensors sets.
    std::map<Tensor*, std::optional<bool>> mCpuInputs;
    std::vector<std::unique_ptr<Tensor>> mHostCopies;  // of this run
};

}  // namespace MNN::CUDA::inline opgen
