// The formulas of map ops, composed. An expression is evaluated for each element of an iteration space, which is the
// stored offsets of a tensor, and all its intermediates are fp32 or int32.
#pragma once

#include "plan/copy/StridedCopy.hpp"

namespace MNN::CUDA::inline opgen {

// What an elementwise op is to the passes that match patterns. The `role` of its definition sets this.
enum class FusionKind { None, Conversion, Activation, Clamp, Sum, Product, Quotient, Affine };

struct FusionRole {
    FusionKind kind = FusionKind::None;
    float low = -INFINITY;  // the result is clamped to [low, high]
    float high = INFINITY;

    bool clamps() const {
        return low != -INFINITY || high != INFINITY;
    }
};

constexpr DataType getComputeType(DataType dtype) {
    return isFloat(dtype) ? DataType::Float32 : DataType::Int32;
}

struct Term {
    enum class Kind {
        Load,
        Accumulator,  // the value that the kernel which evaluates the expression has computed
        Operation,
    };

    Kind kind;
    DataType dtype;  // of a load, as it is stored; otherwise Float32 or Int32

    // A load reads buffer view.source. The view's target is the iteration space, all of which it covers but padding.
    StridedCopy view = {};

    std::string operation = {};       // the prefix of the op's kernel names
    std::vector<int> arguments = {};  // earlier terms
    std::vector<uint32_t> attributes = {};
    FusionRole role = {};

    // The suffix of the op's own kernels, and the types in which those store the arguments and the result.
    std::string kernelTypes = {};
    std::vector<DataType> storedTypes = {};

    bool isLoad() const {
        return kind == Kind::Load;
    }
};

// The result is the last term. An empty expression is the accumulator.
struct Expression {
    std::vector<Term> terms;

    // Each returns the index of its term. An equal term that exists already is reused.
    int addLoad(StridedCopy view, DataType dtype);
    int addTerm(Term term);

    int addClamp(float low, float high);  // of the last term

    // Keeps a finite, nonzero `term` finite and nonzero in the float type `to`, as a converting copy does.
    int addConversion(int term, DataType from, DataType to);

    // Appends the terms that `root` of `other` depends on. mapLeaf(term) adds the replacement of a load or of the
    // accumulator, and returns its index.
    template <typename MapLeaf>
    int append(const Expression& other, int root, MapLeaf mapLeaf) {
        std::vector<int> indices(other.terms.size(), -1);
        return appendOnce(other, root, mapLeaf, indices);
    }

    int root() const {
        return static_cast<int>(terms.size()) - 1;
    }

    // Returns the operation, if the expression is just one on loads. Otherwise null.
    const Term* getSoleOperation() const;

    // Maps the view of every load to another iteration space. `mapping` copies from the present one to the new one.
    // Returns false if no strides express a view, and then leaves the expression unspecified.
    bool reindex(const StridedCopy& mapping);

private:
    template <typename MapLeaf>
    int appendOnce(const Expression& other, int index, MapLeaf& mapLeaf, std::vector<int>& indices) {
        if (indices[index] < 0 && other.terms[index].kind != Term::Kind::Operation) {
            indices[index] = mapLeaf(other.terms[index]);
        } else if (indices[index] < 0) {
            Term term = other.terms[index];
            for (int& argument : term.arguments) {
                argument = appendOnce(other, argument, mapLeaf, indices);
            }
            indices[index] = addTerm(std::move(term));
        }
        return indices[index];
    }
};

// Returns the view of `input`, broadcast by NumPy's rule, from each element of `output`.
StridedCopy makeBroadcastView(BufferId buffer, const TensorType& input, const TensorType& output);

// Such as "relu(binary_op_add(#0, #1[4, 0, 8][8, 1, 1]))". #n is buffer n, with its axes unless it is read in order.
std::string formatExpression(const Expression& expression);

}  // namespace MNN::CUDA::inline opgen
