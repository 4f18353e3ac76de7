#include "plan/loop/LoopPlan.hpp"

#include <functional>

#include "CopySimulator.hpp"
#include "plan/loop/LoopBuilder.hpp"

// Buffers 0 and 1 are float inputs, 2 holds indices and 3 is the output.
struct LoopCase {
    std::vector<LoopCommand> commands;
    int64_t iterations;
    std::vector<LoopCommand> initial = {};
    Problem problem = {{makeDense({24}), makeDense({24}), makeDense({3}, DataType::Int32)}, {makeDense({24})}, {4}};

    LoopView& view(int index) {
        return commands[0].views[index];
    }

    Status buildPlan(Plan& plan) const {
        // Records the shapes of the subproblem in the kernel name.
        const auto planBinary = [](const std::string& operation, const Problem& binary, Plan& subplan) {
            subplan.addLaunch(operation + formatInts(binary.inputs[0].shape) + formatInts(binary.inputs[1].shape) +
                                  formatInts(binary.outputs[0].shape),
                              1, 0, {});
            return Status{};
        };
        plan = Plan(problem);
        return planLoop(problem, {initial, commands, iterations},
                        {"loop", {"ADD", "MUL"}, {{"ADD", "scan"}}, {{"TANH", 5}}, "sort", planBinary}, plan);
    }

    // Returns the kernel names, or the error message, after `edit` has changed a copy of the case.
    std::string describePlan(const std::function<void(LoopCase&)>& edit = [](LoopCase&) {}) const {
        LoopCase edited = *this;
        edit(edited);
        Plan plan;
        const Status status = edited.buildPlan(plan);
        return status.ok() ? listKernels(plan) : status.reason;
    }

    Launch getLastLaunch() const {
        Plan plan;
        REQUIRE(buildPlan(plan).reason == "");
        REQUIRE_FALSE(plan.launches().empty());
        return plan.launches().back();
    }
};

// Applies the statements to a copy `c` of the case, and plans it.
#define PLAN_WITH(loopCase, ...) loopCase.describePlan([](LoopCase& c) { __VA_ARGS__; })

LoopView makeView(BufferId buffer, int64_t offset = 0, int64_t step = 0, BufferId indices = kNoBuffer) {
    return {buffer, offset, {0, 12, 1}, step, indices};
}

const LoopCommand kZeroFill = {{1, 1, 24}, {makeView(3)}, "", ""};
const LoopCase kGather = {{{{1, 2, 4}, {makeView(3, 0, 4), makeView(0, 0, 4, 2)}, "", ""}}, 3};
const LoopCase kScatter = {{{{1, 1, 6}, {makeView(3, 0, 6, 2), makeView(0, 0, 6)}, "", "MUL"}}, 3};
const LoopCase kOverlay = {{{{1, 1, 4}, {makeView(3, 1, 4), makeView(0, 2, 5)}, "", "ADD"}}, 3, {kZeroFill}};
const LoopCase kBinary = {{{{1, 2, 12}, {makeView(3), makeView(0), makeView(1)}, "SUB", ""}}, 1};
const LoopCase kScan = {
    {{{2, 3, 1}, {{3, 3, {12, 1, 0}, 3, -1}, {3, 0, {12, 1, 0}, 3, -1}, {0, 3, {12, 1, 0}, 3, -1}}, "ADD", ""}}, 3};
const LoopCase kChain = {{{{1, 1, 4}, {makeView(3, 0, 4), makeView(0, 0, 4)}, "TANH", ""}}, 1};
const LoopCase kGemm = {
    {{{2, 4, 3}, {{3, 0, {3, 0, 1}, 6, -1}, {0, 0, {4, 1, 0}, 8, -1}, {1, 0, {0, 1, 4}, 12, -1}}, kGemmOperation, ""}},
    2};

TEST_CASE("planLoop reports malformed loops") {
    CHECK(PLAN_WITH(kGather, c.problem.outputs[0].shape = {0}) == "");
    CHECK(PLAN_WITH(kGather, c.problem.inputs[1] = makePacked({2, 3, 4})) == "NC4HW4 is not supported");
    CHECK(PLAN_WITH(kGather, c.commands.clear()) == "a loop needs at least one command and iterations >= 0");
    CHECK(PLAN_WITH(kGather, c.iterations = -1) == "a loop needs at least one command and iterations >= 0");
    CHECK(PLAN_WITH(kGather, c.view(0).buffer = 1) == "a command must write the output");
    for (const std::string& reason :
         {PLAN_WITH(kGather, c.view(1).buffer = -1), PLAN_WITH(kGather, c.view(1).buffer = 4),
          PLAN_WITH(kGather, c.view(1).indices = -2), PLAN_WITH(kGather, c.view(1).indices = 3),
          PLAN_WITH(kChain, c.view(1).buffer = -1), PLAN_WITH(kChain, c.view(1).buffer = 4),
          PLAN_WITH(kGemm, c.view(1).indices = -2), PLAN_WITH(kGemm, c.view(1).indices = 4)}) {
        CHECK(reason == "a command refers to a tensor that does not exist");
    }
    CHECK(PLAN_WITH(kGather, c.view(1).buffer = 3) == "a copy must read one input");
    CHECK(PLAN_WITH(kBinary, c.commands[0].operation = "") == "a copy must read one input");
    CHECK(PLAN_WITH(kGather, c.view(1).buffer = 2).find("a copied input is int32") == 0);
    CHECK(PLAN_WITH(kGather, c.commands[0].size[0] = -1).find("negative extent") != std::string::npos);
    CHECK(PLAN_WITH(kBinary, c.commands[0].views.resize(1)) == "the operation SUB is not supported");
    CHECK(PLAN_WITH(kScatter, c.commands[0].fuse = "POW") == "the fuse operation POW is not supported");
    for (const std::string& reason :
         {PLAN_WITH(kBinary, c.view(0).indices = 2), PLAN_WITH(kBinary, c.view(1).indices = 2),
          PLAN_WITH(kBinary, c.view(2).indices = 2), PLAN_WITH(kBinary, c.commands[0].fuse = "ADD")}) {
        CHECK(reason == "only a copy may have indices, or fuse");
    }
    for (const std::string& reason :
         {PLAN_WITH(kGather, c.commands = {kZeroFill}),
          PLAN_WITH(kGather, c.commands.push_back(c.commands[0]), c.view(1).buffer = 1),
          PLAN_WITH(kGather, c.commands.push_back(c.commands[0]), c.view(1).indices = -1),
          PLAN_WITH(kGather, c.commands.push_back(c.commands[0]), c.commands[1].fuse = "ADD"),
          PLAN_WITH(kBinary, c.commands.push_back(c.commands[0]), c.commands[1].operation = "ADD")}) {
        CHECK(reason == "a loop's commands must have a source, and the same operation and tensors");
    }
    for (const std::string& reason :
         {PLAN_WITH(kGather, c.commands.push_back(c.commands[0])), PLAN_WITH(kGather, c.view(0).indices = 2),
          PLAN_WITH(kGather, c.commands[0].fuse = "ADD")}) {
        CHECK(reason == "an indexed loop must be one gather, or one scatter");
    }
}

TEST_CASE("a gather accepts exactly the indices whose runs are all in bounds") {
    for (int trial = 0; trial < 6 * 14; ++trial) {
        LoopCase gather = kGather;
        const int64_t step = gather.view(1).step = 1 + trial % 6;
        const int64_t offset = gather.view(1).offset = trial / 6;
        const IndexMapping mapping = getParams<GatherParams>(gather.getLastLaunch()).mapping;
        CHECK(Ints{mapping.offset, mapping.step} == Ints{offset, step});
        for (int index = -15; index < 15; ++index) {
            const int64_t start = offset + index * step;
            CHECK((index - mapping.minIndex < mapping.validCount) == (start >= 0 && start + 12 + 4 <= 24));
        }
    }
}

TEST_CASE("a gather writes two vectors per thread above two blocks per multiprocessor") {
    for (const auto& [runLength, vectorsPerThread, blocks] : {std::tuple{8192, 1, 8}, {8193, 2, 5}}) {
        LoopCase gather = kGather;
        gather.iterations = gather.commands[0].size[1] = 1;
        gather.commands[0].size[2] = gather.problem.outputs[0].shape[0] = runLength;
        const Launch launch = gather.getLastLaunch();
        const auto params = getParams<GatherParams>(launch);
        CHECK(Ints{params.vectorsPerThread, launch.blocks, params.mapping.validCount} ==
              Ints{vectorsPerThread, blocks, 0});
    }
    const Launch launch = kGather.getLastLaunch();
    const auto params = getParams<GatherParams>(launch);
    CHECK(launch.kernel == "loop_gather_f32");
    CHECK(Ints{params.elementCount, params.runLength.value, params.runCount.value, params.outerStride} ==
          Ints{24, 4, 3, 12});
    CHECK(Ints{getBoundBuffer(launch, params, &params.input), getBoundBuffer(launch, params, &params.indices),
               getBoundBuffer(launch, params, &params.output)} == Ints{0, 2, 3});
}

TEST_CASE("a scatter initialises its output and sorts its indices first") {
    const Launch launch = kScatter.getLastLaunch();
    const auto params = getParams<ScatterParams>(launch);
    CHECK(kScatter.describePlan().find("copy_direct_b128 sort_") == 0);
    CHECK(launch.kernel == "loop_scatter_f32");
    CHECK(Ints{params.runCount, params.runLength, params.vectorsPerRun.value, params.fuse, params.mapping.validCount,
               launch.blocks} == Ints{3, 6, 2, 1, 4, 1});
    CHECK(PLAN_WITH(kScatter, c.iterations = 0) == "copy_direct_b128");
    CHECK(PLAN_WITH(kScatter, c.commands[0].size[2] = 0) == "copy_direct_b128");
    CHECK(PLAN_WITH(kScatter, c.problem.inputs[0].shape = {18}) == kScatter.describePlan());
    // A zero fill discards the initial copies before it.
    CHECK(PLAN_WITH(kScatter, c.iterations = 0, c.initial = {kZeroFill, kOverlay.commands[0]}) == "copy_rows_b32");
    CHECK(PLAN_WITH(kScatter, c.iterations = 0, c.initial = {kOverlay.commands[0], kZeroFill}) == "copy_direct_b128");
    CHECK(PLAN_WITH(kScatter, c.initial = kBinary.commands) == "an initial command must copy, or write zeros");
}

TEST_CASE("gathers and scatters report unsupported views") {
    for (const std::string& reason :
         {PLAN_WITH(kGather, c.view(1).stride[2] = 2), PLAN_WITH(kGather, c.view(0).stride[2] = 2),
          PLAN_WITH(kGather, c.view(1).stride[1] = -1)}) {
        CHECK(reason == "a gather or scatter must copy contiguous rows");
    }
    for (const std::string& reason :
         {PLAN_WITH(kGather, c.view(0).step = 5), PLAN_WITH(kGather, c.view(0).offset = 1),
          PLAN_WITH(kGather, c.view(0).stride[1] = 11), PLAN_WITH(kGather, c.problem.outputs[0].shape = {25})}) {
        CHECK(reason == "a gather must write its entire output contiguously");
    }
    for (const std::string& reason :
         {PLAN_WITH(kScatter, c.view(1).step = 5), PLAN_WITH(kScatter, c.view(1).offset = 1),
          PLAN_WITH(kScatter, c.commands[0].size[1] = 2), PLAN_WITH(kScatter, c.problem.inputs[0].shape = {17})}) {
        CHECK(reason == "a scatter must read its input contiguously");
    }
    CHECK(PLAN_WITH(kGather, c.view(1).stride[1] = 0) == "loop_gather_f32");
    CHECK(PLAN_WITH(kGather, c.view(1).indices = 1).find("the tensor of indices is float32") == 0);
    CHECK(PLAN_WITH(kGather, c.problem.inputs[2].shape = {2}) == "there are fewer indices than iterations");
    CHECK(PLAN_WITH(kGather, c.view(1).step = 0) == "an indexed view needs step > 0 and offset >= 0");
    CHECK(PLAN_WITH(kGather, c.view(1).offset = -1) == "an indexed view needs step > 0 and offset >= 0");
}

TEST_CASE("an overlay turns the iterations into an axis of each copy") {
    Plan plan;
    REQUIRE(kOverlay.buildPlan(plan).ok());
    REQUIRE(listKernels(plan) == "loop_overlay_f32");
    const auto params = getParams<OverlayParams>(plan.launches()[0]);
    CHECK(Ints{params.copyCount, params.elementCount, params.fuse, plan.launches()[0].blocks} == Ints{1, 24, 0, 1});
    OverlayCopy copy;
    std::memcpy(&copy, plan.constants().at(getBoundBuffer(plan.launches()[0], params, &params.copies)).data(),
                sizeof(copy));
    StridedCopy actual = {0, copy.sourceOffset, copy.targetOffset, {}};
    for (const OverlayCopy::Axis& axis : copy.axes) {
        actual.axes.push_back({axis.size, axis.sourceStride, axis.targetStride.value});
    }
    CHECK(enumeratePairs(actual) == enumeratePairs({0, 2, 1, {{3, 5, 4}, {4, 1, 1}}}));
    CHECK(PLAN_WITH(kOverlay, c.iterations = 0) == "copy_direct_b128");
    CHECK(PLAN_WITH(kOverlay, c.commands[0].size[0] = 0) == "copy_direct_b128");
    CHECK(PLAN_WITH(kOverlay, c.view(0).step = 0, c.iterations = 1) == "loop_overlay_f32");
    CHECK(PLAN_WITH(kOverlay, c.view(0).step = 3) == "the targets of different iterations overlap");
    CHECK(PLAN_WITH(kOverlay, c.commands.push_back(c.commands[0]), c.view(0).offset = 0) ==
          "the targets of different iterations overlap");
    CHECK(PLAN_WITH(kOverlay, c.commands.push_back(c.commands[0]), c.view(0).step = 5) ==
          "the targets of different iterations overlap");
    CHECK(PLAN_WITH(kOverlay, c.view(0).stride[2] = 0) == "a command writes an element twice");
    CHECK(PLAN_WITH(kOverlay, c.iterations = 5).find("reads outside its input") == 0);
    CHECK(PLAN_WITH(kOverlay, c.initial.clear()) == "copies without indices need a zero-initialised output");
    CHECK(PLAN_WITH(kOverlay, c.initial = c.commands) == "copies without indices need a zero-initialised output");
    CHECK(
        PLAN_WITH(kOverlay, c.commands = {{{2, 2, 2}, {{3, 0, {4, 2, 1}, 8, -1}, {0, 0, {1, 1, 1}, 1, -1}}, "", ""}}) ==
        "a command and its iterations have too many axes");
}

TEST_CASE("a binary loop broadcasts one input, and copies any other that is not dense") {
    CHECK(kBinary.describePlan() == "SUB[24][24][24]");
    CHECK(PLAN_WITH(kBinary, c.view(2).stride[1] = 0) == "SUB[2, 12][1, 12][2, 12]");
    CHECK(PLAN_WITH(kBinary, c.view(1).stride[1] = c.view(2).stride[1] = 0) ==
          "copy_direct_b128 SUB[1, 12][2, 12][2, 12]");
    CHECK(PLAN_WITH(kBinary, c.view(1).stride[1] = 0, c.view(1).offset = 4) == "copy_direct_b128 SUB[24][24][24]");
    CHECK(PLAN_WITH(kBinary, c.view(1).stride[1] = 4) == "copy_direct_b128 SUB[24][24][24]");
    CHECK(PLAN_WITH(kBinary, c.problem.inputs[0].shape = {23}).find("region 0 reads outside") == 0);
    CHECK(PLAN_WITH(kBinary, c.iterations = 2) == "binary commands must write the entire output in one iteration");
    CHECK(PLAN_WITH(kBinary, c.commands[0].size[1] = 1) ==
          "binary commands must write the entire output in one iteration");
    CHECK(PLAN_WITH(kBinary, c.view(2).buffer = 3) == "a binary command reads its own output");
}

TEST_CASE("a recurrence is planned as a scan only if it traverses an entire tensor") {
    CHECK(kScan.describePlan().find("scan_") == 0);
    CHECK(PLAN_WITH(kScan, c.view(2).offset = 0).find("scan_") == 0);  // exclusive
    CHECK(PLAN_WITH(kScan, for (LoopView& view : c.commands[0].views) view.offset = 9 - view.offset, view.step = -3)
              .find("scan_") == 0);
    CHECK(PLAN_WITH(kScan, c.initial = {kZeroFill}).find("copy_direct_b128 scan_") == 0);
    for (const std::string& reason :
         {PLAN_WITH(kScan, c.commands[0].operation = "MUL"), PLAN_WITH(kScan, c.commands[0].size[2] = 2),
          PLAN_WITH(kScan, c.view(0).stride[0] = 11), PLAN_WITH(kScan, c.view(1).stride[1] = 2),
          PLAN_WITH(kScan, c.view(2).step = 2), PLAN_WITH(kScan, c.view(2).offset = 6),
          PLAN_WITH(kScan, c.view(2).buffer = 3), PLAN_WITH(kScan, c.problem.inputs[0].shape = {25}),
          PLAN_WITH(kScan, c.problem.outputs[0].shape = {25}), PLAN_WITH(kScan, c.commands.push_back(c.commands[0]))}) {
        CHECK(reason == "the only supported recurrence is a scan of an entire tensor");
    }
    CHECK(PLAN_WITH(kScan, c.problem.inputs[0].dtype = DataType::Int32).find("a scanned input is int32") == 0);
}

TEST_CASE("elementwise commands share a launch until a limit, a change of size or a cross-thread hazard") {
    const std::string oneLaunch = "loop_chain_f32", twoLaunches = "loop_chain_f32 loop_chain_f32";
    CHECK(PLAN_WITH(kChain, c.commands.resize(kChainOps, c.commands[0])) == oneLaunch);
    CHECK(PLAN_WITH(kChain, c.commands.resize(kChainOps + 1, c.commands[0])) == twoLaunches);
    CHECK(PLAN_WITH(kChain, c.iterations = 2) == twoLaunches);
    CHECK(PLAN_WITH(kChain, c.iterations = 0) == "");
    for (const auto& [offset, kernels] : {std::pair{0, oneLaunch}, {3, twoLaunches}, {4, oneLaunch}}) {
        LoopCase chain = kChain;
        chain.commands.push_back({{1, 1, 4}, {makeView(3, 12), makeView(3, offset, 4)}, "", ""});
        CHECK(chain.describePlan() == kernels);
    }
    CHECK(PLAN_WITH(kChain, c.commands.push_back({{1, 1, 2}, {makeView(3, 8), makeView(0)}, "", ""})) == twoLaunches);
    CHECK(PLAN_WITH(kChain, c.commands[0].size[0] = 0) == "");
}

TEST_CASE("a chain forwards results through slots, and folds an activation into the op before it") {
    LoopCase chain = kChain;
    chain.commands = {{{1, 2, 2}, {makeView(3, 8), makeView(0, 1), makeView(1, 2)}, "MUL", ""},
                      {{1, 2, 2}, {makeView(3, 8), makeView(3, 8)}, "TANH", ""}};
    const Launch launch = chain.getLastLaunch();
    const auto params = getParams<ChainParams>(launch);
    const ChainOp& op = params.ops[0];
    CHECK(Ints{params.elementCount, params.width.value, params.loadCount, params.opCount, params.lastStoreCount} ==
          Ints{4, 2, 2, 1, 1});
    CHECK(Ints{op.left, op.right, op.fuse, op.activation, params.stores[0].slot} == Ints{0, 1, 1, 5, op.activated});
    CHECK(Ints{params.loads[1].offset, params.loads[1].strideY,
               getBoundBuffer(launch, params, &params.loads[1].data)} == Ints{2, 12, 1});
}

// Three steps of state[i + 1] = tanh(gate 0 + gate 1), where the gates are state[i] times the weights. Buffer 0 holds
// the weights, 1 the states and 2 the gates.
LoopCase makeRecurrence(int64_t rows, int64_t units) {
    const int64_t size = rows * units;
    const LoopView next = {1, size, {0, units, 1}, size, kNoBuffer};
    const auto makeGate = [&](int64_t gate) { return LoopView{2, gate * units, {0, 2 * units, 1}, 0, kNoBuffer}; };
    const std::vector<LoopView> gemmViews = {{2, 0, {2 * units, 0, 1}, 0, kNoBuffer},
                                             {1, 0, {units, 1, 0}, size, kNoBuffer},
                                             {0, 0, {0, 1, units}, 0, kNoBuffer}};
    return {{{{rows, units, 2 * units}, gemmViews, kGemmOperation, ""},
             {{1, rows, units}, {next, makeGate(0), makeGate(1)}, "ADD", ""},
             {{1, rows, units}, {next, next}, "TANH", ""}},
            3,
            {},
            {{makeDense({2 * units, units})}, {makeDense({4, size}), makeDense({2, size})}, {4}}};
}

TEST_CASE("a recurrence with few weights is one launch, with a block for each row") {
    const LoopCase recurrence = makeRecurrence(5, 64);
    CHECK(recurrence.describePlan() == "loop_chain_f32");
    const Launch launch = recurrence.getLastLaunch();
    const auto params = getParams<ChainParams>(launch);
    CHECK(Ints{launch.blocks, params.iterationCount, params.gemm.gateCount, params.gemm.log2GroupSize} ==
          Ints{5, 3, 2, 2});
    CHECK(Ints{params.storeCount, params.lastStoreCount, getBoundBuffer(launch, params, &params.stores[0].data)} ==
          Ints{1, 3, 1});
}

TEST_CASE("a recurrence takes a launch for each step if its weights are many, or its rows depend on each other") {
    const std::string threeLaunches = "loop_chain_f32 loop_chain_f32 loop_chain_f32";
    const LoopCase small = makeRecurrence(5, 64);
    CHECK(PLAN_WITH(small, c.view(1).offset = 4 * 64, c.view(1).stride[0] = -64) == threeLaunches);
    CHECK(PLAN_WITH(small, c.view(1).stride[0] = 0) == threeLaunches);

    Plan plan;
    REQUIRE(makeRecurrence(8, 256).buildPlan(plan).ok());
    REQUIRE(listKernels(plan) == threeLaunches);
    for (const int step : {0, 1, 2}) {
        const auto params = getParams<ChainParams>(plan.launches()[step]);
        CHECK(Ints{params.gemm.hasStableWeights, params.gemm.state.offset, params.lastStoreCount} ==
              Ints{step > 0, step * 8 * 256, step < 2 ? 1 : 3});
    }
}

TEST_CASE("a GEMM has its own launch if it is large or strided, or if the next command overwrites its operand") {
    const auto startsWithGemm = [](const std::string& kernels) {
        return kernels.find("gemm_") < kernels.find("loop_");
    };
    CHECK_FALSE(startsWithGemm(makeRecurrence(256, 256).describePlan()));
    CHECK(startsWithGemm(makeRecurrence(257, 256).describePlan()));
    const LoopCase small = makeRecurrence(5, 64);
    CHECK(startsWithGemm(PLAN_WITH(small, c.view(2).stride[1] = 128, c.view(2).stride[2] = 1)));
    CHECK(startsWithGemm(PLAN_WITH(small, c.view(1).offset = 5 * 64)));
    CHECK(PLAN_WITH(small, c.view(2).offset = 4) == "a matrix is out of its tensor's bounds");
}

TEST_CASE("LoopBuilder reports the first operand that has another size, and then plans nothing") {
    const Problem problem = {{makeDense({6})}, {makeDense({6})}, {4}};
    const LoopRequest request{};
    Plan plan(problem);
    LoopBuilder loops(problem, request, plan);
    loops.planCopy(loops.getOutput(0, 2, 3), loops.getInput(0, 3, 2).transpose());
    CHECK(loops.getStatus().ok());
    loops.planCopy(loops.getOutput(0, 2, 3), loops.getInput(0, 2, 4));
    loops.planCopy(loops.getOutput(0, 2, 3), loops.getInput(1, 2, 3));
    CHECK(loops.getStatus().reason == "input 0 must be dense, with the element count of [2, 4]");
    CHECK(plan.launches().size() == 1);
}

TEST_CASE("sequences report unsupported commands") {
    CHECK(PLAN_WITH(kChain, c.initial = {kZeroFill}) == "GEMMs and recurrences take no initial commands");
    CHECK(PLAN_WITH(kChain, c.iterations = 65537) == "a recurrence has more than 65536 iterations");
    CHECK(PLAN_WITH(kChain, c.iterations = 65536).find("reads outside its input") == 0);
    CHECK(PLAN_WITH(kChain, c.view(1).indices = 2) == "a recurrence must not have indices");
    CHECK(PLAN_WITH(kChain, c.commands[0].operation = "ADD") == "the operation ADD is not supported in a recurrence");
    CHECK(PLAN_WITH(kChain, c.commands.push_back(kBinary.commands[0])) ==
          "the operation SUB is not supported in a recurrence");
    CHECK(PLAN_WITH(kChain, c.commands[0].fuse = "ADD") == "a command fuses, or has a negative size");
    CHECK(PLAN_WITH(kChain, c.commands[0].size[2] = -1) == "a command fuses, or has a negative size");
    CHECK(PLAN_WITH(kChain, c.view(0).stride[2] = 0) == "a command has a write conflict between its elements");
    CHECK(PLAN_WITH(kChain, c.view(1) = makeView(3, 1)) ==
          "a command needs more than two axes, or reads what its other elements write");
    CHECK(PLAN_WITH(kChain, c.problem.outputs[0].dtype = DataType::Int32) ==
          "GEMMs and recurrences support only floats");
    CHECK(PLAN_WITH(kChain, c.view(1).buffer = 2).find("an operand of a command is int32") == 0);
    CHECK(PLAN_WITH(kChain, c.problem.inputs[0] = makePacked({2, 3, 4})) == "NC4HW4 is not supported");
}

TEST_CASE("a loop of one GEMM command is one batched launch") {
    const std::string kernel = kGemm.getLastLaunch().kernel;
    CHECK(kGemm.describePlan() == kernel);
    CHECK(PLAN_WITH(kGemm, c.view(0).stride[0] = 1, c.view(0).stride[2] = 2) == kernel);  // a transposed result
    CHECK(PLAN_WITH(kGemm, c.iterations = 1, c.view(0).step = 0) == kernel);
    CHECK(PLAN_WITH(kGemm, c.iterations = 1, c.commands = {kChain.commands[0], c.commands[0], kChain.commands[0]}) ==
          "loop_chain_f32 " + kernel + " loop_chain_f32");
    for (const std::string& reason :
         {PLAN_WITH(kGemm, c.view(0).step = 5), PLAN_WITH(kGemm, c.view(0).stride[0] = 2),
          PLAN_WITH(kGemm, c.view(0).indices = 2), PLAN_WITH(kGemm, c.view(0).stride[2] = 2)}) {
        CHECK(reason == "a GEMM's results must be disjoint matrices, and not transposed if there is a bias");
    }
    CHECK(PLAN_WITH(kGemm, c.commands[0].views.push_back(makeView(1, 0, 0, 2))) ==
          "a bias must be a contiguous vector without indices");
    CHECK(PLAN_WITH(kGemm, c.view(1).buffer = 3) == "a GEMM reads its own result");
    CHECK(PLAN_WITH(kGemm, c.view(2).buffer = 3) == "a GEMM reads its own result");
    CHECK(PLAN_WITH(kGemm, c.commands[0].views.push_back(makeView(3))) == "a GEMM reads its own result");
    CHECK(PLAN_WITH(kGemm, c.view(1).indices = 1).find("a tensor of indices is float32") == 0);
}
