#include "PassTestSupport.hpp"

namespace {

// A scan of @0 over the middle axis of [2, 5, 3], as MNN lowers it. @1 is another input of that shape.
struct SeededScan {
    std::vector<StridedCopy> seeds = {{0, 0, 0, {{2, 15, 15}, {3, 1, 1}}}};
    bool reverse = false;
    bool exclusive = false;
    bool readsSeeds = false;

    Plan plan = {};

    Graph build() {
        GraphBuilder builder;
        const TensorType type = makeDense({2, 5, 3});
        const ValueId input = builder.addInput(type);
        const ValueId output = builder.addNode(CopyNode{seeds}, {input, builder.addInput(type)}, type);
        Graph graph = builder.build({readsSeeds ? builder.addSoftmax(output) : output});
        const ScanNode scan = {{{"sum", "f32"}, 1, exclusive, reverse, true}, {2, 5, 3}, 1};
        const Problem problem = {{type}, {type}, kTensorCoreDevice};
        Plan part(problem);
        REQUIRE(planScan(problem, scan.request, part).ok());
        plan = Plan({{type, type}, {type}, kTensorCoreDevice});
        plan.append(std::move(part), {1, 2});
        graph.appendNode({scan, {{output, type}, {input, type}}, {{output, type}}, &plan});
        return graph;
    }
};

TEST_CASE("a scan and the copy of its seeds become one launch") {
    for (SeededScan scan : {SeededScan{}, SeededScan{{{0, 12, 12, {{2, 15, 15}, {3, 1, 1}}}}, true}}) {
        Graph graph = scan.build();
        CHECK(runPass(eliminateScanSeeds, graph) == "@2: f32[2, 5, 3] = scan(@0, @0) sum[2, 5, 3]\n");
        Program program;
        REQUIRE(lowerGraph(graph, {kTensorCoreDevice}, program).reason == "");
        REQUIRE(listKernels(program.steps.back().launches) == "sum_columns_f32");
        const Launch& launch = program.steps.back().launches[0];
        CHECK(getBoundBuffer(launch, offsetof(ScanParams, input)) == 0);
        CHECK(getBoundBuffer(launch, offsetof(ScanParams, seeds)) == kNoBuffer);
    }
}

TEST_CASE("a scan keeps seeds that differ from its first elements, or that another node reads") {
    const auto isRewritten = [](void (*edit)(SeededScan&)) {
        SeededScan scan;
        edit(scan);
        return modifies(eliminateScanSeeds, scan.build());
    };
    CHECK_FALSE(isRewritten([](SeededScan& scan) { scan.reverse = true; }));
    CHECK_FALSE(isRewritten([](SeededScan& scan) { scan.exclusive = true; }));
    CHECK_FALSE(isRewritten([](SeededScan& scan) { scan.readsSeeds = true; }));
    CHECK_FALSE(isRewritten([](SeededScan& scan) { scan.seeds[0].source = 1; }));
    CHECK_FALSE(isRewritten([](SeededScan& scan) { scan.seeds[0].axes[0].size = 1; }));
    CHECK_FALSE(isRewritten([](SeededScan& scan) { scan.seeds.push_back({0, 3, 3, {{3, 1, 1}}}); }));
    for (const ValueId rewritten : {0, 2}) {
        SeededScan scan;
        Graph graph = scan.build();
        const TensorType type = graph.values[0].type;
        graph.appendNode({CopyNode{{makeTensorCopy(0, type, type)}}, {{1, type}}, {{rewritten, type}}});
        CHECK_FALSE(modifies(eliminateScanSeeds, std::move(graph)));
    }
}

}  // namespace
