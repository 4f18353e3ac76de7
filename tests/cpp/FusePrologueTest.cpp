#include "ElementwiseTestSupport.hpp"

namespace {

// Returns whether conv(relu(image * scale + bias)) becomes one node.
bool fusesPrologue(const Ints& scaleShape, const ConvRequest& request = {}, bool clampsFirst = false) {
    ElementwiseBuilder builder;
    ValueId image = builder.addInput(makePacked({2, 12, 3, 3}));
    image = clampsFirst ? builder.addClamp(image, 0) : image;
    image = builder.addProduct(image, builder.addInput(makePacked(scaleShape)));
    image = builder.addClamp(builder.addSum(image, builder.addInput(makeDense({1}))), 0);
    Graph graph = builder.build({builder.addConv({image, builder.addInput(makePacked({8, 12, 1, 1}))}, request)});
    runPass(fuseElementwise, graph);
    return countLines(runPass(fusePrologue, graph)) == 1;
}

}  // namespace

TEST_CASE("a scale, a bias and a clamp become a prologue, in that order") {
    CHECK(fusesPrologue({1, 12, 1, 1}));
    CHECK_FALSE(fusesPrologue({1, 12, 1, 1}, {}, true));
}

TEST_CASE("a coefficient of a prologue depends on the channel alone") {
    CHECK(fusesPrologue({1}));
    CHECK_FALSE(fusesPrologue({2, 12, 1, 1}));
    CHECK_FALSE(fusesPrologue({1, 1, 3, 3}));
}

TEST_CASE("a convolution that pads its input has no prologue") {
    ConvRequest request;
    request.left = 1;
    CHECK_FALSE(fusesPrologue({1, 12, 1, 1}, request));
}
