#pragma once

#include "PassTestSupport.hpp"

// Builds graphs of BinaryOp's and UnaryOp's formulas.
struct ElementwiseBuilder : GraphBuilder {
    ValueId addSum(ValueId first, ValueId second) {
        return addElementwise("binary_op_add", {first, second}, {FusionKind::Sum}, {0});
    }

    ValueId addProduct(ValueId first, ValueId second) {
        return addElementwise("binary_op_mul", {first, second}, {FusionKind::Product}, {0});
    }

    ValueId addTanh(ValueId input) {
        return addElementwise("unary_op_tanh", {input}, {FusionKind::Activation});
    }

    ValueId addClamp(ValueId input, float low, float high = INFINITY) {
        return addElementwise("core.clamp", {input}, {FusionKind::Clamp, low, high}, {0, 0});
    }
};

inline int countLines(const std::string& text) {
    return static_cast<int>(std::count(text.begin(), text.end(), '\n'));
}
