#include "core/passes/PlanMemory.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

constexpr int64_t kAlignment = 64;  // MNN's

// The base of the spill arena. No device has memory there.
constexpr uintptr_t kSpillBase = uintptr_t{1} << 62;

struct AddressRange {
    uintptr_t begin;
    uintptr_t end;
};

// A buffer's memory, and the first and the last step that access it.
struct LiveRange {
    BufferId buffer;
    AddressRange memory;
    size_t firstStep = SIZE_MAX;
    size_t lastStep = 0;

    uintptr_t bytes() const {
        return memory.end - memory.begin;
    }
};

std::vector<LiveRange> computeLiveRanges(const Program& program, const std::vector<void*>& addresses) {
    std::vector<LiveRange> ranges;
    for (const Program::Buffer& buffer : program.buffers) {
        const uintptr_t begin =
            buffer.slot != Value::kNoSlot ? reinterpret_cast<uintptr_t>(addresses[buffer.slot]) : kSpillBase;
        ranges.push_back({static_cast<BufferId>(ranges.size()), {begin, begin + buffer.bytes}});
    }
    for (size_t step = 0; step < program.steps.size(); ++step) {
        for (const Launch& launch : program.steps[step].launches) {
            for (const Launch::Binding& binding : launch.bindings) {
                ranges[binding.buffer].firstStep = std::min(ranges[binding.buffer].firstStep, step);
                ranges[binding.buffer].lastStep = step;
            }
        }
    }
    return ranges;
}

// Merges overlapping ranges. Adjacent ones stay separate, since they may belong to two allocations.
std::vector<AddressRange> buildArenas(std::vector<AddressRange> ranges) {
    std::sort(ranges.begin(), ranges.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
    std::vector<AddressRange> arenas;
    for (const AddressRange& range : ranges) {
        if (!arenas.empty() && range.begin < arenas.back().end) {
            arenas.back().end = std::max(arenas.back().end, range.end);
        } else if (range.begin < kSpillBase) {
            arenas.push_back(range);
        }
    }
    arenas.push_back({kSpillBase, UINTPTR_MAX});
    return arenas;
}

// Returns the lowest address in `arenas` that no buffer live during `range` occupies. `allocated` is sorted by address.
uintptr_t findFirstFit(const LiveRange& range, const std::vector<AddressRange>& arenas,
                       const std::vector<LiveRange>& allocated) {
    std::vector<AddressRange> occupied;
    for (const LiveRange& other : allocated) {
        if (other.firstStep <= range.lastStep && range.firstStep <= other.lastStep) {
            occupied.push_back(other.memory);
        }
    }
    for (auto arena = arenas.begin();; ++arena) {
        uintptr_t address = arena->begin;
        for (auto other = occupied.begin(); other != occupied.end() && other->begin < address + range.bytes();
             ++other) {
            address = std::max<uintptr_t>(address, roundUp(other->end, kAlignment));
        }
        if (address + range.bytes() <= arena->end) {
            return address;
        }
    }
}

}  // namespace

Status planMemory(const Program& program, const std::vector<void*>& addresses, MemoryPlan& plan) {
    std::vector<AddressRange> reusable;
    std::vector<LiveRange> movable;
    std::vector<LiveRange> allocated;
    const auto isWritten = [&](const LiveRange& range) { return program.buffers[range.buffer].isWritten; };
    for (const LiveRange& range : computeLiveRanges(program, addresses)) {
        const bool isUsed = range.firstStep <= range.lastStep;
        if (program.buffers[range.buffer].isIntermediate) {
            reusable.push_back(range.memory);
            if (isUsed) {
                movable.push_back(range);
            }
        } else if (isUsed) {
            // Buffers are numbered by their first use before fusion, which is the order in which MNN reuses memory.
            for (const LiveRange& earlier : allocated) {
                const bool overlaps =
                    earlier.memory.begin < range.memory.end && range.memory.begin < earlier.memory.end;
                OPGEN_TRY(require(
                    !overlaps || !(isWritten(earlier) || isWritten(range)) || earlier.lastStep < range.firstStep,
                    "two tensors that cannot move share memory, and are live together"));
            }
            allocated.push_back(range);
        }
    }
    for (LiveRange& range : allocated) {
        range.firstStep = program.buffers[range.buffer].isLiveIn ? 0 : range.firstStep;
        range.lastStep = isWritten(range) ? SIZE_MAX : range.lastStep;
    }

    const auto byAddress = [](const LiveRange& a, const LiveRange& b) { return a.memory.begin < b.memory.begin; };
    std::sort(allocated.begin(), allocated.end(), byAddress);
    std::stable_sort(movable.begin(), movable.end(),
                     [](const auto& a, const auto& b) { return a.bytes() > b.bytes(); });
    const std::vector<AddressRange> arenas = buildArenas(std::move(reusable));
    const std::vector<AddressRange> spillArena = {arenas.back()};
    for (LiveRange& range : movable) {
        // Other graphs overwrite MNN's arenas between runs.
        const bool isConstant = program.buffers[range.buffer].isConstant;
        if (isConstant) {
            range = {range.buffer, range.memory, 0, SIZE_MAX};
        }
        const uintptr_t address = findFirstFit(range, isConstant ? spillArena : arenas, allocated);
        range.memory = {address, address + range.bytes()};
        allocated.insert(std::upper_bound(allocated.begin(), allocated.end(), range, byAddress), range);
        const bool isSpilled = address >= kSpillBase;
        plan.allocations.push_back({range.buffer, isSpilled ? address - kSpillBase : address, isSpilled});
        plan.spillBytes = std::max(plan.spillBytes, isSpilled ? range.memory.end - kSpillBase : 0);
    }
    return {};
}

}  // namespace MNN::CUDA::inline opgen
