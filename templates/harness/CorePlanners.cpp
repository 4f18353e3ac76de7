// Planners for the kernels that only the core launches (generator/verification/cases/fusion.py). Each fusion case
// builds a graph, runs one pass, and lowers the single node that must remain.
#include "core/passes/Pipeline.hpp"
#include "harness/GraphBuilder.hpp"
#include "harness/Planner.hpp"
#include "plan/copy/CopyPlan.hpp"
#include "tables/Activations.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// The values of the inputs have the numbers of their buffers.
GraphBuilder makeBuilder(const Problem& problem) {
    GraphBuilder builder;
    for (const TensorType& input : problem.inputs) {
        builder.addInput(input);
    }
    return builder;
}

Status planFused(GraphBuilder& builder, const std::vector<ValueId>& outputs, decltype(Pass::run) pass, Plan& plan) {
    Graph graph = builder.build(outputs);
    pass(graph, {plan.device()});
    OPGEN_TRY(verifyGraph(graph));
    Program program;
    OPGEN_TRY(lowerGraph(graph, {plan.device()}, program));
    std::vector<BufferId> buffers;
    for (const Program::Buffer& buffer : program.buffers) {
        const auto value = static_cast<ValueId>(buffers.size());
        const auto outputIndex = static_cast<int>(std::find(outputs.begin(), outputs.end(), value) - outputs.begin());
        buffers.push_back(buffer.isIntermediate ? plan.addScratch(buffer.bytes)
                          : buffer.isLiveIn     ? value
                                                : plan.output(outputIndex));
    }
    int nodeCount = 0;
    for (Program::Step& step : program.steps) {
        nodeCount += !step.launches.empty() && !step.isInitializer;
        OPGEN_TRY(require(nodeCount <= 1, "the ops were not fused into one"));
        for (Launch& launch : step.launches) {
            launch.remapBuffers(buffers);
            plan.launches().push_back(launch);
        }
    }
    return {};
}

struct CorePlan {
    struct Attributes {
        float low;
        float high;
        int groups;
    };

    static Status checkTypes(const Problem&, const Attributes&) {
        return {};
    }
};

struct FusedEpilogue : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = problem.inputs[3].shape;
        return {};
    }

    static Status build(const Problem& problem, const Attributes& bounds, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        ValueId y = builder.addMatrixProduct({0, 1, 2}, {false, true});
        if constexpr (std::size(kActivations) > 1) {
            y = builder.addElementwise(std::end(kActivations)[-1], {y}, {FusionKind::Activation});
        }
        y = builder.addElementwise({FusionKind::Sum, bounds.low, bounds.high}, {y, 3});
        return planFused(builder, {y}, fuseEpilogue, plan);
    }
};

ValueId addBinary(GraphBuilder& builder, const std::string& name, ValueId first, ValueId second, FusionRole role = {}) {
    return builder.addElementwise("binary_op_" + name, {first, second}, role, {role.clamps()});
}

void fuseGroups(Graph& graph, const CostModel& costModel) {
    for (const auto pass : {propagateLayouts, fuseElementwise, fuseEpilogue, fusePrologue}) {
        pass(graph, costModel);
    }
}

struct FusedElementwise : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = problem.inputs[0].shape;
        return {};
    }

    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        const ValueId transposed = builder.addTranspose(3, problem.inputs[3].rank() == 2 ? Ints{1, 0} : Ints{0, 2, 1});
        const ValueId difference = addBinary(builder, "sub", 0, 1);
        const ValueId product = addBinary(builder, "mul", difference, 2);
        const ValueId sum = addBinary(builder, "add", product, addBinary(builder, "maximum", difference, transposed));
        const ValueId factor = addBinary(builder, "add", difference, 2, {FusionKind::Sum, 0});
        return planFused(builder, {addBinary(builder, "mul", sum, factor)}, fuseGroups, plan);
    }
};

struct FusedConvolution : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = problem.inputs[4].shape;
        return {};
    }

    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        ValueId image = 0;
        if (problem.inputs.size() > 5) {
            image = addBinary(builder, "mul", image, 5, {FusionKind::Product});
            image = addBinary(builder, "add", image, 6, {FusionKind::Sum, 0});
        }
        const ValueId result = builder.addConv({image, 1, 2});
        const ValueId activated = addBinary(builder, "maximum", result, addBinary(builder, "mul", result, 3));
        return planFused(builder, {addBinary(builder, "add", activated, 4, {FusionKind::Sum})}, fuseGroups, plan);
    }
};

struct FusedSiblings : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        return getConvShape(problem, {}, shape);
    }

    static Status build(Problem problem, const Attributes&, Plan& plan) {
        for (size_t weights = 1; weights < problem.inputs.size(); weights += 2) {
            problem.inputs[weights].isConstant = true;
        }
        GraphBuilder builder = makeBuilder(problem);
        std::vector<ValueId> outputs;
        for (ValueId weights = 1; weights < plan.output(); weights += 2) {
            outputs.push_back(builder.addConv({0, weights, weights + 1}));
        }
        return planFused(builder, outputs, fuseHorizontal, plan);
    }
};

struct FusedAttention : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = problem.inputs[0].shape;
        shape[3] = problem.inputs[2].shape[3];
        return {};
    }

    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        const auto swapHeads = [&](ValueId input) { return builder.addTranspose(input, {0, 2, 1, 3}); };
        const ValueId queries = builder.addElementwise({FusionKind::Product}, {swapHeads(0), 3});
        ValueId scores = builder.addMatrixProduct({queries, swapHeads(1)}, {false, true});
        scores = builder.addElementwise({FusionKind::Quotient}, {scores, 4});
        for (ValueId mask = 5; mask < plan.output(); ++mask) {
            scores = builder.addElementwise({FusionKind::Sum}, {scores, mask});
        }
        const ValueId heads = builder.addMatrixProduct({builder.addSoftmax(scores), swapHeads(2)});
        return planFused(builder, {swapHeads(heads)}, fuseAttention, plan);
    }
};

// Its outputs have the shape of its first input.
struct ShapePreserving : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = problem.inputs[0].shape;
        return {};
    }
};

struct FusedResidualNorm : ShapePreserving {
    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        const auto swapRows = [&](ValueId input) { return builder.addTranspose(input, {0, 2, 1, 3}); };
        const ValueId sum = builder.addElementwise("binary_op_add", {0, swapRows(1)}, {FusionKind::Sum});
        const ValueId norm = builder.addLayerNorm(plan.output() > 2 ? std::vector{sum, 2, 3} : std::vector{sum},
                                                  problem.inputs[0].shape[3]);
        return planFused(builder, {sum, swapRows(norm)}, fuseReductions, plan);
    }
};

struct FusedDecomposedNorm : ShapePreserving {
    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        const auto addMean = [&](ValueId input) { return builder.addReduce("reduction_mean", input, 1); };
        const ValueId deviation = builder.addElementwise("binary_op_sub", {0, addMean(0)});
        const ValueId variance = addMean(builder.addElementwise("unary_op_square", {deviation}));
        const ValueId scale =
            builder.addElementwise("unary_op_rsqrt", {builder.addElementwise("binary_op_add", {variance, 1})});
        const ValueId norm = builder.addElementwise("binary_op_mul", {deviation, scale});
        return planFused(builder, {builder.addElementwise("binary_op_mul", {norm, 2})}, fuseReductions, plan);
    }
};

struct FusedMaskedSoftmax : ShapePreserving {
    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        const ValueId scores =
            builder.addElementwise("binary_op_add", {builder.addElementwise("binary_op_mul", {0, 1}), 2});
        return planFused(builder, {builder.addSoftmax(scores)}, fuseReductions, plan);
    }
};

struct FusedGroupNorm : ShapePreserving {
    static Status build(const Problem& problem, const Attributes& attributes, Plan& plan) {
        GraphBuilder builder = makeBuilder(problem);
        const TensorType& image = problem.inputs[0];
        ValueId y = builder.addLayerNorm({builder.addLayoutConversion(0, Layout::Dense)},
                                         image.count() / image.shape[0] / attributes.groups);
        y = plan.output() > 1 ? builder.addElementwise("binary_op_mul", {y, 1}) : y;
        return planFused(builder, {builder.addLayoutConversion(y, Layout::Packed)}, fuseReductions, plan);
    }
};

struct FusedDenseChain : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = {problem.inputs[0].shape[0], problem.inputs[3].shape[0], 1, 1};
        return {};
    }

    static Status build(Problem problem, const Attributes&, Plan& plan) {
        problem.inputs[1].isConstant = problem.inputs[3].isConstant = true;
        GraphBuilder builder = makeBuilder(problem);
        ConvRequest rectified;
        rectified.low = 0;
        const ValueId hidden = builder.addConv({0, 1, 2}, rectified);
        const ValueId y =
            builder.addElementwise("unary_op_sigmoid", {builder.addConv({hidden, 3, 4})}, {FusionKind::Activation});
        const auto runPasses = [](Graph& graph, const CostModel& costModel) {
            fuseEpilogue(graph, costModel);
            fuseReductions(graph, costModel);
        };
        return planFused(builder, {y}, runPasses, plan);
    }
};

// Transposes a matrix while converting it to another float type.
struct Conversion : CorePlan {
    static Status getOutputShape(const Problem& problem, const Attributes&, const double*, Ints& shape) {
        shape = {problem.inputs[0].shape[1], problem.inputs[0].shape[0]};
        return {};
    }

    static Status build(const Problem& problem, const Attributes&, Plan& plan) {
        const TensorType& output = problem.outputs[0];
        const StridedCopy copy = makeStridedCopy(0, output.shape, {1, output.shape[0]}, output.strides());
        planConversion(plan, {copy}, plan.output(), problem.inputs[0].dtype, output.dtype);
        return {};
    }
};

template <typename OpPlan>
const char* planRequest(const double* numbers) {
    RequestReader request(numbers);
    std::vector<double> scalars;
    const Problem problem = request.readProblem(scalars);
    CorePlan::Attributes attributes{};
    if constexpr (std::is_same_v<OpPlan, FusedEpilogue>) {
        request.readAll(attributes.low, attributes.high);
    } else if constexpr (std::is_same_v<OpPlan, FusedGroupNorm>) {
        request.read(attributes.groups);
    }
    return serializePlan<OpPlan>(problem, attributes, scalars);
}

}  // namespace

#define OPGEN_EXPORT_PLANNER(name)                                                                   \
    extern "C" [[gnu::visibility("default")]] const char* opgen_plan_##name(const double* numbers) { \
        return planRequest<name>(numbers);                                                           \
    }

OPGEN_EXPORT_PLANNER(FusedEpilogue)
OPGEN_EXPORT_PLANNER(FusedElementwise)
OPGEN_EXPORT_PLANNER(FusedConvolution)
OPGEN_EXPORT_PLANNER(FusedSiblings)
OPGEN_EXPORT_PLANNER(FusedAttention)
OPGEN_EXPORT_PLANNER(FusedResidualNorm)
OPGEN_EXPORT_PLANNER(FusedDecomposedNorm)
OPGEN_EXPORT_PLANNER(FusedMaskedSoftmax)
OPGEN_EXPORT_PLANNER(FusedGroupNorm)
OPGEN_EXPORT_PLANNER(FusedDenseChain)
OPGEN_EXPORT_PLANNER(Conversion)

}  // namespace MNN::CUDA::inline opgen
