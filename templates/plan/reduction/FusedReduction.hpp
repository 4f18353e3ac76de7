// Plans reductions and normalisations together with the ops around them.
#pragma once

#include <variant>

#include "plan/Expression.hpp"

namespace MNN::CUDA::inline opgen {

// The rule of a normalise op, by the prefix of its kernels' names, and its settings.
struct Normalisation {
    std::string rule;
    bool isCentred = true;
    float epsilon = 0;
};

// An operation on the current row, which is the accumulator of `expression`.
struct RowStep {
    enum class Kind {
        Load,   // `expression` is a load, or the sum of two
        Store,  // to the view of `expression`, which is a load
        Map,
        Reduce,  // `expression`, to `results`. It leaves the row unchanged
        Normalise,
    };

    Kind kind;
    Expression expression = {};
    Normalisation normalisation = {};  // a reduction has only a rule
    BufferId gain = kNoBuffer;
    BufferId bias = kNoBuffer;
    BufferId results = kNoBuffer;  // an output, or else the next scratch buffer, in fp32
    bool roundsInput = false;      // to fp16, in which a mask of -65504 absorbs the score that it is added to
};

// Steps on each row of a dense iteration space of [rowCount, length].
struct FusedRows {
    int64_t rowCount;
    int64_t length;
    std::vector<RowStep> steps = {};

    // Whether a Load or a Store step can access `view`.
    bool hasContiguousRows(const StridedCopy& view) const {
        return view.axes.back().source == 1 && view.axes.back().size % length == 0;
    }

    // Whether its rows are also whole, aligned packs.
    bool hasAlignedRows(const StridedCopy& view) const;

    // Whether the kernel without an interpreter can run the steps.
    bool isPlain() const;
};

// Normalises each `groupWidth` channels over the pixels of an image. Input 0 and the output are channels-last and
// padded.
struct GroupNorm {
    int64_t imageCount;
    int64_t pixelCount;
    int64_t channelCount;
    int64_t groupWidth;
    Normalisation normalisation;
    Expression epilogue = {};  // over the output
};

// Two fully connected layers on the rows of input 0, which is packed, as the weights and the output are.
struct DenseChain {
    struct Layer {
        BufferId weights;
        BufferId bias;
        Expression epilogue;  // over the layer's packed output
        float low;
        float high;
    };

    Layer layers[2];
};

using FusedReduction = std::variant<FusedRows, GroupNorm, DenseChain>;

Status planFusedReduction(const FusedReduction& reduction, const Problem& problem, Plan& plan);
std::string formatFusedReduction(const FusedReduction& reduction);

}  // namespace MNN::CUDA::inline opgen
