#include "PlannerTestSupport.hpp"
#include "plan/Problem.hpp"

namespace {

TEST_CASE("a packed tensor is stored channels last, with padded channels") {
    const TensorType packed = makePacked({2, 9, 3, 5}, DataType::Float16);
    CHECK(Ints{packed.count(), packed.padding(), packed.storedCount(), packed.storedBytes()} == Ints{270, 7, 480, 960});
    CHECK(packed.strides() == Ints{240, 1, 80, 16});
    CHECK(makeDense({2, 9, 3, 5}).strides() == Ints{135, 15, 5, 1});
    CHECK(Ints{makePacked({9}).storedCount(), makePacked({2, 0}).storedCount(), makeDense({}).count()} ==
          Ints{9, 0, 1});
    CHECK((makePacked({2, 8, 1}).isFlat() && !makePacked({2, 7}).isFlat() && !makePacked({2, 8, 3}).isFlat()));
    const Extents extents = getExtentsAround({2, 3, 5, 7, 11}, 2);
    CHECK(Ints{extents.outerSize, extents.length, extents.innerSize} == Ints{6, 5, 77});
    CHECK(formatKernelName("op", KernelVariant::Rows, getWidthSuffix(2)) == "op_rows_b16");
}

TEST_CASE("axes must be distinct and in [-rank, rank)") {
    Ints axes;
    CHECK((resolveAxes("perm", 2, 3, axes).ok() && axes == Ints{0, 1}));
    CHECK((resolveAxes("perm", 0, 3, axes = {2, -3, -2}).ok() && axes == Ints{2, 0, 1}));
    CHECK(resolveAxes("perm", 0, 3, axes = {-1, 3}).reason == "perm [-1, 3] names an axis outside rank 3");
    CHECK(resolveAxes("perm", 0, 3, axes = {-4}).reason == "perm [-4] names an axis outside rank 3");
    CHECK(resolveAxes("perm", 0, 3, axes = {-1, 2}).reason == "perm [-1, 2] names axis 2 twice");
}

TEST_CASE("operand checks name the value and its limit") {
    CHECK((requireCount("inputs", 1, 1, 2).ok() && requireCount("inputs", 2, 1, 2).ok()));
    CHECK(requireCount("inputs", 3, 1, 2).reason == "takes 1 to 2 inputs, not 3");
    CHECK(requireCount("inputs", 1, 2, 2).reason == "takes 2 inputs, not 1");
    CHECK(requireDataType("x", DataType::Int8, {DataType::Float32, DataType::Int8}).ok());
    CHECK(requireDataType("x", DataType::Int8, {DataType::Float32, DataType::Int32}).reason ==
          "x is int8, but must be float32 or int32");
    CHECK((requireIndexable(makeDense(Ints(9, 1))).ok() && requireIndexable(makeDense({kMaxElements})).ok()));
    CHECK(requireIndexable(makeDense({kMaxElements + 1})).reason ==
          "shape [2147418113] is above the limit of 2147418112 elements");
    CHECK(!requireIndexable(makePacked({kMaxElements, 1})).ok());
    CHECK(!requireIndexable(makeDense({int64_t{1} << 32, int64_t{1} << 32})).ok());  // the product overflows int64_t
    CHECK(requireIndexable(Problem{{makeDense({0})}, {makeDense({-1})}, {1}}).reason ==
          "shape [-1] has a negative extent");
}

}  // namespace
