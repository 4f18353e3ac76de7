#include <set>

#include "plan/elementwise/ElementwisePlan.hpp"
#include "plan/map/MapPlan.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Returns the coarsest shape of `count` elements whose axes refine those of every view, if there is one.
std::optional<Ints> findCommonShape(const Expression& expression, int64_t count) {
    std::set<int64_t, std::greater<>> strides = {1};
    for (const Term& term : expression.terms) {
        for (const StridedAxis& axis : term.view.axes) {
            strides.insert(axis.target);
        }
    }
    Ints shape;
    for (const int64_t stride : strides) {
        if (count % stride != 0) {
            return std::nullopt;
        }
        shape.push_back(count / stride);
        count = stride;
    }
    return shape;
}

// Returns the dense tensor that `load` broadcasts to `output`, if it is such a load.
std::optional<TensorType> findBroadcastInput(const Term& load, const TensorType& output) {
    TensorType input = {load.dtype, Layout::Dense, output.shape};
    const Ints strides = output.strides();
    for (const StridedAxis& axis : load.view.axes) {
        for (size_t index = 0; index < strides.size() && axis.source == 0; ++index) {
            const bool isWithinAxis = axis.target <= strides[index] && strides[index] < axis.target * axis.size;
            input.shape[index] = isWithinAxis ? 1 : input.shape[index];
        }
    }
    return makeBroadcastView(load.view.source, input, output) == load.view ? std::optional(input) : std::nullopt;
}

}  // namespace

bool planSoleOperation(const Expression& expression, const TensorType& output, Plan& plan) {
    const Term* operation = expression.getSoleOperation();
    const bool isCandidate = operation != nullptr && output.padding() == 0;
    const std::optional<Ints> shape = isCandidate ? findCommonShape(expression, output.count()) : std::nullopt;
    if (!shape) {
        return false;
    }
    Problem problem = {{}, {{output.dtype, Layout::Dense, *shape}}, plan.device()};
    std::vector<BufferId> buffers;
    std::vector<DataType> storedTypes;
    for (const int argument : operation->arguments) {
        const std::optional<TensorType> input = findBroadcastInput(expression.terms[argument], problem.outputs[0]);
        if (!input) {
            return false;
        }
        problem.inputs.push_back(*input);
        storedTypes.push_back(input->dtype);
        buffers.push_back(expression.terms[argument].view.source);
    }
    buffers.push_back(plan.output());
    storedTypes.push_back(output.dtype);
    if (storedTypes != operation->storedTypes) {
        return false;
    }

    // An op's parameters are its attributes, which take a byte even if there are none, and then MapParams.
    const size_t attributeBytes = operation->attributes.size() * sizeof(uint32_t);
    const size_t mapOffset = roundUp(std::max<size_t>(attributeBytes, 1), alignof(MapParams));
    std::vector<char> params(mapOffset + sizeof(MapParams));
    std::copy_n(reinterpret_cast<const char*>(operation->attributes.data()), attributeBytes, params.data());
    const MapKind kind = problem.inputs.size() == 1 ? MapKind::SameLayout : MapKind::Broadcast;
    const MapRequest request = {{operation->operation, operation->kernelTypes}, kind, {}, {}};
    Plan part(problem);
    if (!planMap(problem, request, {params.data(), params.size()}, *new (params.data() + mapOffset) MapParams{}, part)
             .ok()) {
        return false;
    }
    plan.append(std::move(part), buffers);
    return true;
}

}  // namespace MNN::CUDA::inline opgen
