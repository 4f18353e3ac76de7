// The interpreter of elementwise programs. All threads run the same instructions, so its branches never diverge.
#pragma once

#include "kernel/elementwise/ProgramParams.hpp"
#include "tables/Operations.cuh"

namespace MNN::CUDA::inline opgen {

// Calls visit(T{}) with the C++ type that moves elements of `type`.
template <typename Visit>
OPGEN_DEVICE void visitStorageType(ProgramType type, Visit visit) {
    if (type == ProgramType::Float16) {
        visit(__half{});
    } else if (type == ProgramType::Word) {
        visit(float{});
    } else {
        visit(BFloat16{});
    }
}

OPGEN_DEVICE uint32_t getInputOffset(const ProgramInput& input, uint32_t index) {
    uint32_t offset = input.offset + divmod(index, input.axes[0].size) * input.axes[0].stride;
#pragma unroll 1
    for (uint32_t axis = 1; axis < input.rank; ++axis) {
        offset += divmod(index, input.axes[axis].size) * input.axes[axis].stride;
    }
    return offset;
}

template <int Lanes>
OPGEN_DEVICE void gatherInput(const ProgramInput& input, uint32_t index, Pack<float, Lanes>& values) {
    const auto& [rowLength, stride] = input.axes[0];
    uint32_t offsets[Lanes];
    if (rowLength.value >= Lanes) {  // the pack spans at most two rows
        const uint32_t firstOffset = getInputOffset(input, index);
        const uint32_t lastOffset = getInputOffset(input, index + Lanes - 1) - (Lanes - 1) * stride;
        const uint32_t firstRowLanes = rowLength.value - divmod(index, rowLength);
#pragma unroll
        for (uint32_t lane = 0; lane < Lanes; ++lane) {
            offsets[lane] = (lane < firstRowLanes ? firstOffset : lastOffset) + lane * stride;
        }
    } else {
#pragma unroll
        for (uint32_t lane = 0; lane < Lanes; ++lane) {
            offsets[lane] = getInputOffset(input, index + lane);
        }
    }
    visitStorageType(input.type, [&](auto element) {
        const auto* data = static_cast<const decltype(element)*>(input.data);
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
            values[lane] = widen(data[atMost(offsets[lane], input.lastOffset)]);
        }
    });
}

template <bool IsComplete, int Lanes>
OPGEN_DEVICE void loadInput(const ProgramInput& input, uint32_t index, Pack<float, Lanes>& values) {
    if (IsComplete && input.access == ProgramInput::Access::Gather) {
        gatherInput(input, index, values);
        return;
    }
    const uint32_t offset = getInputOffset(input, index);
    visitStorageType(input.type, [&](auto element) {
        using T = decltype(element);
        const T* address = static_cast<const T*>(input.data) + offset;
        if (input.access == ProgramInput::Access::Broadcast) {
            values = values.filled(widen(*address));
        } else if (offset + Lanes - 1 <= input.lastOffset) {
            values = widened(Pack<T, Lanes>::load(address));
        } else {  // the input ends within this pack
#pragma unroll
            for (uint32_t lane = 0; lane < Lanes; ++lane) {
                values[lane] = widen(offset + lane <= input.lastOffset ? address[lane] : T{});
            }
        }
    });
}

// Lane by lane, because indexing an array of packs would put it in local memory.
template <int Lanes>
OPGEN_DEVICE Pack<float, Lanes> selectPack(bool condition, Pack<float, Lanes> first, Pack<float, Lanes> second) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
        first[lane] = condition ? first[lane] : second[lane];
    }
    return first;
}

// Evaluates `program` for the elements from `index` on, which is a multiple of Lanes. `values` is its accumulator.
// Unless IsComplete, the interpreter omits gathers and the operations whose code is long, to be small enough to embed.
template <bool IsComplete, int Lanes>
OPGEN_DEVICE void runProgram(const ElementwiseProgram& program, uint32_t index, Pack<float, Lanes>& values) {
    static_assert(kProgramLanes % Lanes == 0 && kProgramTemporaries == 2);
    Pack<float, Lanes> arguments[kMaxOperationArguments] = {values};
    Pack<float, Lanes> temporaries[kProgramTemporaries] = {};
    Pack<float, Lanes>& accumulator = arguments[0];
#pragma unroll 1
    for (uint32_t counter = 0; counter < program.instructionCount; ++counter) {
        const Instruction instruction = program.instructions[counter];
        if (instruction.source == Instruction::Source::Input) {
            loadInput<IsComplete>(program.inputs[instruction.sourceIndex], index, arguments[1]);
        } else if (instruction.source == Instruction::Source::Temporary) {
            arguments[1] = selectPack(instruction.sourceIndex == 0, temporaries[0], temporaries[1]);
        } else {
            arguments[1] = accumulator;
        }
        if (instruction.swaps) {
            const Pack<float, Lanes> first = arguments[1];
            arguments[1] = accumulator;
            accumulator = first;
        }
        applyOperation<IsComplete>(instruction.opcode, program.attributes + instruction.attributeOffset, arguments);
        if (instruction.savedTo != Instruction::kNoTemporary) {
            temporaries[0] = selectPack(instruction.savedTo == 0, accumulator, temporaries[0]);
            temporaries[1] = selectPack(instruction.savedTo == 1, accumulator, temporaries[1]);
        }
    }
    values = accumulator;
}

// A thread evaluates and stores one pack.
OPGEN_DEVICE void evaluateElementwise(const ElementwiseKernelParams& params) {
    const uint32_t index = (blockIdx.x * kBlockSize + threadIdx.x) * kProgramLanes;
    if (index >= params.program.elementCount) {
        return;
    }
    Pack<float, kProgramLanes> values = {};
    runProgram<true>(params.program, index, values);
    uint32_t row = index;
    const uint32_t column = divmod(row, params.rowLength);
    clearPadding(values, column, params.validColumns);
    visitStorageType(params.outputType, [&](auto element) {
        using T = decltype(element);
        T* const address = static_cast<T*>(params.output) + (row * params.rowPitch + column);
        const Pack<T, kProgramLanes> results = narrowed<T>(values);
        if (index + kProgramLanes <= params.program.elementCount) {
            results.store(address);
            return;
        }
#pragma unroll
        for (uint32_t lane = 0; lane + 1 < kProgramLanes; ++lane) {
            if (index + lane < params.program.elementCount) {
                address[lane] = results[lane];
            }
        }
    });
}

}  // namespace MNN::CUDA::inline opgen
