// Parameters of the kernels of fused reductions. Offsets and strides are in elements.
#pragma once

#include "kernel/elementwise/ProgramParams.hpp"

namespace MNN::CUDA::inline opgen {

constexpr int kRowSteps = 8;
constexpr int kRowViews = 4;
constexpr int kRowViewAxes = 4;
constexpr int kRowPrograms = 3;

// The packs of a row that a thread holds, in the kernels without and with the interpreter.
constexpr int kPlainRowPacks = 2;
constexpr int kProgramRowPacks = 4;

// Contiguous rows, each at a strided offset.
struct RowView {
    void* data;
    uint32_t offset;
    ProgramType type;
    bool isAligned;  // every row is whole, aligned packs
    uint16_t rank;
    ProgramInput::Axis axes[kRowViewAxes];  // of the row index, innermost first
};

// An operation on the row that a thread group holds in registers.
struct RowInstruction {
    enum class Opcode : uint8_t {
        Load,
        LoadSum,  // of two consecutive views of one type
        Store,
        Map,
        Reduce,  // the program's result, and leaves the row unchanged
        Normalise,
        NormaliseRounded,  // first rounds the row to fp16
        NormaliseUncentred,
    };

    static constexpr uint8_t kNoProgram = UINT8_MAX;

    Opcode opcode;
    uint8_t operand;  // the index of a view or of a program
    uint8_t rule;
    ProgramType resultType;
    float epsilon;
    const float* gain;  // both set or both null
    const float* bias;
    void* results;  // of a reduction, one for each row
};

struct FusedRowsParams {
    uint32_t rowCount;
    uint32_t length;
    uint32_t groupBits;  // log2 of the threads per row
    uint32_t instructionCount;
    RowInstruction instructions[kRowSteps];
    RowView views[kRowViews];
};

// The programs iterate over rows that are padded to whole packs.
struct ProgramRowsParams {
    FusedRowsParams rows;
    ElementwiseProgram programs[kRowPrograms];
};

static_assert(sizeof(ProgramRowsParams) <= 4096, "the limit of a kernel's parameters");

// The partial statistics of `count` elements of a group.
struct GroupStatistics {
    float reduced;
    float total;  // the sum of Rule::measure, relative to their own centre
    float count;
};

// A block takes one chunk of an image's pixels, and one tile of its channels. A tile is whole groups.
struct GroupNormParams {
    const void* input;
    void* output;
    GroupStatistics* partials;  // [images, tiles, tileGroups, chunks], if there are several chunks
    ProgramType inputType;
    ProgramType outputType;
    bool isCentred;
    bool isOutputPass;  // otherwise it only writes `partials`
    uint32_t rule;
    float epsilon;
    uint32_t pixelCount;
    uint32_t channelCount;
    uint32_t pitch;
    FastDivmod groupWidth;
    FastDivmod tiles;
    FastDivmod tilePacks;
    uint32_t tileGroups;
    uint32_t groupBits;  // log2 of the threads that merge the statistics of a group
    FastDivmod chunks;
    uint32_t chunkPixels;
    uint32_t pixelStep;  // the pixels that a block reads at once
};

struct GroupNormKernelParams {
    GroupNormParams norm;
    ElementwiseProgram epilogue;
};

constexpr int kMaxDenseInputs = 4096;

// output = clamp(epilogue(weights * input + bias), low, high)
struct DenseLayerParams {
    const void* weights;  // rows padded to whole packs
    const void* bias;     // or null
    uint32_t inputCount;
    uint32_t outputCount;
    uint32_t groupBits;  // log2 of the threads per output
    float low;
    float high;
    ElementwiseProgram epilogue;
};

// The rows of the input and of the output are padded to whole packs.
struct DenseChainParams {
    const void* input;
    void* output;
    ProgramType type;
    FastDivmod blocksPerRow;
    DenseLayerParams layers[2];
};

}  // namespace MNN::CUDA::inline opgen
