// An elementwise expression, compiled for an accumulator machine whose registers each hold one pack of elements.
#pragma once

#include "kernel/Launch.hpp"

namespace MNN::CUDA::inline opgen {

// The elements of a register. Decoding an instruction costs the same for any number of them.
constexpr int kProgramLanes = 8;

constexpr int kProgramTemporaries = 2;
constexpr int kProgramInputs = 8;
constexpr int kProgramAxes = 5;
constexpr int kProgramInstructions = 32;
constexpr int kProgramAttributeWords = 16;

// How elements are stored. Registers hold the bits of a float or an int32.
enum class ProgramType : uint8_t { Word, Float16, BFloat16 };

// Element i of the iteration space reads data[offset + the sum of coordinate * stride over the axes].
struct ProgramInput {
    enum class Access : uint8_t {
        Vector,     // a pack's elements are contiguous and aligned
        Broadcast,  // they are one element
        Gather,
    };

    struct Axis {
        FastDivmod size;
        uint32_t stride;
    };

    const void* data;
    uint32_t offset;
    uint32_t lastOffset;  // nothing beyond it is read, even for padding
    ProgramType type;
    Access access;
    uint16_t rank;
    Axis axes[kProgramAxes];  // innermost first. Outer axes that broadcast are omitted
};

// Fetches the second argument, swaps it with the accumulator if `swaps`, replaces the accumulator by the operation's
// result, and saves that.
struct alignas(8) Instruction {
    enum class Source : uint8_t { Accumulator, Input, Temporary };

    static constexpr uint16_t kNoOperation = 0;
    static constexpr uint16_t kPush = 1;  // moves each argument after the first to the next position
    static constexpr uint16_t kFirstOperation = 2;
    static constexpr uint8_t kNoTemporary = UINT8_MAX;

    uint16_t opcode;
    Source source;
    uint8_t sourceIndex;
    uint8_t swaps;
    uint8_t savedTo;  // a temporary
    uint8_t attributeOffset;
};

struct ElementwiseProgram {
    uint32_t instructionCount;
    uint32_t elementCount;  // of the iteration space
    Instruction instructions[kProgramInstructions];
    uint32_t attributes[kProgramAttributeWords];
    ProgramInput inputs[kProgramInputs];
};

struct ElementwiseKernelParams {
    ElementwiseProgram program;
    void* output;
    ProgramType outputType;
    FastDivmod rowLength;   // a multiple of kProgramLanes, unless there is only one row
    uint32_t validColumns;  // the rest of a row is padding
    uint32_t rowPitch;
};

}  // namespace MNN::CUDA::inline opgen
