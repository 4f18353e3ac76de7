#include <random>

#include "TestSupport.hpp"
#include "core/passes/PlanMemory.hpp"

namespace {

struct ProgramBuilder {
    Program program;
    std::vector<void*> addresses;

    // An address of 0 gives scratch that MNN has not allocated.
    BufferId addIntermediate(uintptr_t address, int64_t bytes) {
        program.buffers.push_back({bytes, address != 0 ? addresses.size() : Value::kNoSlot, true, false, true});
        addresses.push_back(reinterpret_cast<void*>(address));
        return static_cast<BufferId>(program.buffers.size()) - 1;
    }

    BufferId addFixed(uintptr_t address, int64_t bytes, bool isInput) {
        const BufferId buffer = addIntermediate(address, bytes);
        program.buffers[buffer] = {bytes, program.buffers[buffer].slot, false, isInput, !isInput};
        return buffer;
    }

    void addStep(const std::vector<BufferId>& buffers) {
        Launch launch{};
        for (const BufferId buffer : buffers) {
            launch.bindings.push_back({0, buffer});
        }
        program.steps.push_back({"", {launch}});
    }

    // By buffer. The spill block is shown at 1 << 30.
    std::map<BufferId, uintptr_t> allocate() {
        plan = {};
        REQUIRE(planMemory(program, addresses, plan).reason == "");
        std::map<BufferId, uintptr_t> result;
        for (const auto& [buffer, address, isSpilled] : plan.allocations) {
            result[buffer] = address + (isSpilled ? 1 << 30 : 0);
        }
        return result;
    }

    MemoryPlan plan;
};

using Allocations = std::map<BufferId, uintptr_t>;

}  // namespace

TEST_CASE("intermediates share memory unless they are live together") {
    ProgramBuilder builder;
    for (const uintptr_t address : {1024, 1024, 2048}) {
        builder.addIntermediate(address, 128);
    }
    builder.addStep({0});
    builder.addStep({0, 1});
    builder.addStep({2});
    CHECK(builder.allocate() == Allocations{{0, 1024}, {1, 2048}, {2, 1024}});
    CHECK(builder.plan.spillBytes == 0);
}

TEST_CASE("the largest go first, at aligned addresses, into the memory of eliminated buffers") {
    ProgramBuilder builder;
    builder.addIntermediate(1024, 200);
    builder.addIntermediate(1152, 256);
    builder.addStep({builder.addIntermediate(0, 64), builder.addIntermediate(0, 300)});
    CHECK(builder.allocate() == Allocations{{2, 1344}, {3, 1024}});
}

TEST_CASE("adjacent ranges are separate arenas, and what does not fit is spilled") {
    ProgramBuilder builder;
    builder.addIntermediate(1024, 128);
    builder.addIntermediate(1152, 128);
    builder.addStep({builder.addIntermediate(0, 200), builder.addIntermediate(0, 129)});
    CHECK(builder.allocate() == Allocations{{2, 1 << 30}, {3, (1 << 30) + 256}});
    CHECK(builder.plan.spillBytes == 385);
}

TEST_CASE("an input is live from the start, and an output to the end") {
    for (const bool isInput : {true, false}) {
        ProgramBuilder builder;
        const BufferId fixed = builder.addFixed(1024, 128, isInput);
        builder.addStep({builder.addIntermediate(1024, 128)});
        builder.addStep({fixed});
        builder.addStep({builder.addIntermediate(1024, 128)});
        CHECK(builder.allocate() == Allocations{{isInput ? 1 : 2, 1 << 30}, {isInput ? 2 : 1, 1024}});
    }
}

TEST_CASE("fixed buffers that overlap must not be live together if one is written") {
    const auto isPlanned = [](uintptr_t secondAddress, bool isSecondInput, bool shareStep) {
        ProgramBuilder builder;
        builder.addStep({builder.addFixed(1024, 128, true)});
        const BufferId second = builder.addFixed(secondAddress, 128, isSecondInput);
        builder.addStep(shareStep ? std::vector{0, second} : std::vector{second});
        return planMemory(builder.program, builder.addresses, builder.plan).ok();
    };
    CHECK_FALSE(isPlanned(1088, false, true));
    CHECK(isPlanned(1088, false, false));
    CHECK(isPlanned(1088, true, true));
    CHECK(isPlanned(1152, false, true));
    CHECK(isPlanned(896, false, true));
}

TEST_CASE("buffers of one step never overlap") {
    std::minstd_rand random(1);
    for (int trial = 0; trial < 200; ++trial) {
        ProgramBuilder builder;
        for (int buffer = 0; buffer < 8; ++buffer) {
            builder.addIntermediate(random() % 8 * 256, 1 + random() % 500);
        }
        for (int step = 0; step < 6; ++step) {
            builder.addStep({static_cast<int>(random() % 4), static_cast<int>(4 + random() % 4)});
        }
        Allocations addresses = builder.allocate();
        for (const Program::Step& step : builder.program.steps) {
            const BufferId a = step.launches[0].bindings[0].buffer;
            const BufferId b = step.launches[0].bindings[1].buffer;
            REQUIRE((addresses[a] + builder.program.buffers[a].bytes <= addresses[b] ||
                     addresses[b] + builder.program.buffers[b].bytes <= addresses[a]));
        }
    }
}

TEST_CASE("an intermediate fills an exact gap between fixed buffers that are numbered in descending address order") {
    ProgramBuilder builder;
    builder.addIntermediate(1024, 1024);
    builder.addStep(
        {builder.addFixed(1280, 128, true), builder.addFixed(1024, 128, true), builder.addIntermediate(0, 128)});
    CHECK(builder.allocate() == Allocations{{3, 1152}});
}
