#include "PassTestSupport.hpp"
#include "core/ir/ImportGraph.hpp"

namespace {

char gMemory[8];  // tensor i has the identity and the address &gMemory[i]

// An op from tensor `input` to tensor `output`, which MNN expects to have `useCount` uses.
std::shared_ptr<PlannedOp> appendOp(OpSequence& sequence, int input, int output, size_t useCount) {
    const TensorType type = makeDense({4});
    const auto op = std::make_shared<PlannedOp>(PlannedOp{
        "Op", Plan({{type}, {type}, kSimtDevice}), {{&gMemory[input], type}, {&gMemory[output], type, useCount}}});
    sequence.append(op, {&gMemory[input], &gMemory[output]});
    return op;
}

Graph buildTwoSoftmaxes() {
    GraphBuilder builder;
    return builder.build({builder.addSoftmax(builder.addSoftmax(builder.addInput(makeDense({4, 8}))))});
}

}  // namespace

TEST_CASE("a tensor is an intermediate if all its uses are in the graph") {
    for (const size_t useCount : {0, 1, 2}) {
        OpSequence sequence;
        appendOp(sequence, 0, 1, useCount);
        appendOp(sequence, 1, 2, 0);
        const std::string middle = useCount == 1 ? "%1" : "@1";
        const Graph graph = importGraph(sequence, false);
        CHECK(printGraph(graph) ==
              middle + ": f32[4] = opaque(@0)  // Op\n@2: f32[4] = opaque(" + middle + ")  // Op\n");
        CHECK(verifyGraph(graph).reason == "");
        CHECK(graph.values[2].slot == 3);
        CHECK_FALSE(importGraph(sequence, true).values[1].isIntermediate);
    }
}

TEST_CASE("an in-place op redefines its operands") {
    OpSequence sequence;
    appendOp(sequence, 0, 1, 1);
    appendOp(sequence, 1, 2, 0)->plan.isInPlace = true;
    const Graph graph = importGraph(sequence, false);
    CHECK(verifyGraph(graph).reason == "");
    CHECK(graph.hasSingleDefinition(0));
    CHECK_FALSE(graph.hasSingleDefinition(1));
    CHECK(graph.values[2].isLiveIn);
    CHECK(graph.getSoleProducer(1) == nullptr);
}

TEST_CASE("scratch is an intermediate, and a constant is live-in") {
    OpSequence sequence;
    Plan& plan = appendOp(sequence, 0, 1, 0)->plan;
    plan.addScratch(100);
    plan.addConstant(std::vector<int32_t>{7});
    sequence.addresses.resize(4);
    const Graph graph = importGraph(sequence, false);
    CHECK(getNode(graph, 0).scratch == std::vector<ValueId>{2, 3});
    CHECK((graph.values[2].isIntermediate && !graph.values[2].isLiveIn && graph.values[2].type.storedBytes() == 100));
    CHECK((!graph.values[3].isIntermediate && graph.values[3].isLiveIn && graph.values[3].slot == 3));
}

TEST_CASE("edits keep the use lists current") {
    Graph graph = buildTwoSoftmaxes();
    CHECK(graph.getSoleProducer(1) == &getNode(graph, 0));
    CHECK(graph.getSoleConsumer(1) == &getNode(graph, 1));
    CHECK(graph.getSoleProducer(2) == nullptr);
    graph.eraseNode(getNode(graph, 0));
    CHECK(verifyGraph(graph).reason == "node 1 (): %1 is read before it is written");
    graph.replaceAllUses(1, 0);
    CHECK(verifyGraph(graph).reason == "");
    CHECK(graph.values[0].consumers == std::vector{&getNode(graph, 1)});
}

TEST_CASE("the verifier names the violated invariant") {
    Graph graph = buildTwoSoftmaxes();
    Node& node = getNode(graph, 1);
    const auto expectError = [&](const char* reason) { CHECK(verifyGraph(graph).reason == reason); };
    SUBCASE("an operand that was edited directly") {
        node.inputs[0].value = 0;
        expectError("node 1 (): %0 is missing from its use list");
    }
    SUBCASE("a stale use") {
        graph.values[0].consumers.push_back(&node);
        expectError("a use list has a stale entry");
    }
    SUBCASE("a view beyond the value") {
        node.inputs[0].type.shape = {33};
        expectError("node 1 (): %1 is smaller than its operand's type");
    }
    SUBCASE("a copy out of bounds") {
        node.kind = CopyNode{{{0, 1, 0, {{32, 1, 1}}}}};
        expectError("node 1 (): a view reads out of bounds");
    }
    SUBCASE("a copy beyond its output") {
        node.kind = CopyNode{{{0, 0, 2, {{31, 1, 1}}}}};
        expectError("node 1 (): a copy writes out of bounds");
    }
    SUBCASE("a copy of no input") {
        node.kind = CopyNode{{{1, 0, 0, {{32, 1, 1}}}}};
        expectError("node 1 (): a view's source is no input");
    }
    SUBCASE("no input") {
        node.inputs.clear();
        expectError("node 1 (): it lacks an input or an output");
    }
    SUBCASE("fused convolutions without weights") {
        node.kind = GemmNode{};
        node.outputs.push_back(node.outputs[0]);
        expectError("node 1 (): each fused convolution needs weights and a bias");
    }
    SUBCASE("a node that reads its own output") {
        graph.replaceNode(node, {node.kind, node.outputs, node.outputs});
        expectError("node 1 (): %2 is read before it is written");
    }
    SUBCASE("an opaque node that cannot be lowered") {
        node.kind = OpaqueNode{};
        expectError("node 1 (): an opaque node has no plan");
    }
}

TEST_CASE("layouts match if stored offsets correspond") {
    CHECK(hasSameLayout(makeDense({4, 8}), makePacked({4, 8, 1, 1})));
    CHECK(hasSameLayout(makePacked({1, 3, 2, 2}), makePacked({1, 3, 2, 2})));
    CHECK_FALSE(hasSameLayout(makeDense({1, 8, 2, 2}), makePacked({1, 8, 2, 2})));
    CHECK_FALSE(hasSameLayout(makePacked({1, 8, 2, 2}), makePacked({1, 16, 2, 1})));
    CHECK_FALSE(hasSameLayout(makeDense({4, 8}), makeDense({8})));
}

TEST_CASE("an interruption exposes only the operands of the last op") {
    OpSequence sequence;
    appendOp(sequence, 0, 1, 1);
    appendOp(sequence, 1, 2, 1);
    appendOp(sequence, 2, 3, 0);
    const Graph graph = importGraph(sequence, true);
    CHECK(graph.values[1].isIntermediate);
    CHECK_FALSE(graph.values[2].isIntermediate);
}

TEST_CASE("an intermediate has a sole producer only if exactly one node consumes it") {
    GraphBuilder builder;
    const ValueId value = builder.addSoftmax(builder.addInput(makeDense({4, 8})));
    SUBCASE("no consumer") {
        CHECK(builder.build({}).getSoleProducer(value) == nullptr);
    }
    SUBCASE("two copies") {
        const Graph graph = builder.build({builder.addTranspose(value, {1, 0}), builder.addTranspose(value, {1, 0})});
        CHECK(graph.getSoleProducer(value) == nullptr);
    }
    SUBCASE("one copy that lists it twice") {
        const CopyNode copy = {{{0, 0, 0, {{32, 1, 1}}}}};
        const Graph graph = builder.build({builder.addNode(copy, {value, value}, makeDense({32}))});
        CHECK(graph.getSoleProducer(value) == &getNode(graph, 0));
    }
}

TEST_CASE("a clamp with one bound is printed") {
    GraphBuilder builder;
    const ValueId result = builder.addElementwise({FusionKind::Clamp, 0}, {builder.addInput(makeDense({4}))});
    CHECK(printGraph(builder.build({result})) == "@1: f32[4] = map(@0) op(#0)\n");
}
