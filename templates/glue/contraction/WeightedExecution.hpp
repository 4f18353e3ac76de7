// The base of convolutions whose weights may be stored in the op. Those are decoded, uploaded and packed once,
// and clones on the same device share them.
#pragma once

#include "glue/PlannedExecution.hpp"
#include "glue/Tensors.hpp"
#include "plan/contraction/ConvPlan.hpp"

namespace MNN::CUDA::inline opgen {

class WeightedExecution : public PlannedExecution {
protected:
    using PlannedExecution::PlannedExecution;

    // Does nothing if the weights are inputs.
    template <typename OpPlan>
    Status makeWeightsResident(const Op* op, const Tensors& inputs, const typename OpPlan::Attributes& attributes) {
        if (inputs.size() > 1) {
            return {};
        }
        Problem problem;
        OPGEN_TRY(buildProblem(inputs, inputs, problem));
        problem = replaceFloatType(problem, selectWeightType(op));  // the input may be promoted
        ConvRequest request;
        OPGEN_TRY(OpPlan::describe(problem, attributes, request));
        return loadWeights(op, problem, request);
    }

    // Only an outer product has fp32 weights in a 16-bit precision mode, and so can be on a promoted path.
    RangeEffects getWeightedRangeEffects() const {
        return !mResidentWeights.empty() && hasFloat32Weights() ? RangeEffects{RangeEffect::kPreserves} : 0;
    }

    // For onClone. A null `clone` only queries support.
    template <typename Derived, typename Attributes>
    bool cloneWith(Attributes Derived::* attributes, Backend* backend, Execution** clone) const {
        if (mResidentWeights.empty() || (clone != nullptr && !hasSameWeightType(backend))) {
            return false;
        }
        if (clone != nullptr) {
            auto copy = std::make_unique<Derived>(backend);
            (*copy).*attributes = static_cast<const Derived*>(this)->*attributes;
            copy->mLabel = mLabel;
            if (!copy->adoptWeights(*this).ok()) {
                return false;
            }
            *clone = copy.release();
        }
        return true;
    }

private:
    bool hasFloat32Weights() const {
        return mResidentWeights[0].type.dtype == DataType::Float32;
    }

    bool isPromotedType(DataType dtype) const {
        return dtype != getFloatType(mBackend->getPrecision());
    }

    DataType selectWeightType(const Op* op) const;
    Status loadWeights(const Op* op, const Problem& problem, const ConvRequest& request);
    Status upload(const float* values, Ints shape, DataType dtype, ResidentWeight& weight) const;
    bool hasSameWeightType(Backend* other) const;
    Status adoptWeights(const WeightedExecution& source);
};

}  // namespace MNN::CUDA::inline opgen
