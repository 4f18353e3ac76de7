// MNN's converter splits a 3-D convolution into one 2-D convolution for each depth tap, on shifted and zero-filled
// copies of the frames, and sums them. This pass makes them one convolution with a depth axis.
#include "core/passes/ConvRewriting.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

// Bounds on the search. It takes time for each frame and each of its views.
constexpr int64_t kMaxFrames = 4096;
constexpr size_t kMaxFrameViews = 16;
constexpr int64_t kMaxDepthStep = 16;  // the stride or the dilation

constexpr int64_t kZeroFrame = -1;

// The image that a 3-D convolution reads, and the frame of it that each input image of each tap holds.
struct Volumes {
    Views views;
    int64_t frameCount = 0;
    Ints frames = {};  // [taps, images]
};

// Appends `view`, as views of the values that the chain of copies before it starts from.
void traceToSources(const Graph& graph, const StridedCopy& view, DataType dtype, Views& views) {
    Views traced;
    if (!traceView(graph, view, dtype, traced) || views.size() + traced.size() > kMaxFrameViews) {
        views.push_back(view);
        return;
    }
    for (const StridedCopy& part : traced) {
        traceToSources(graph, part, dtype, views);
    }
}

// Returns the contents of each input image of each tap. An image of zeros has no views.
std::vector<Views> traceFrames(const Graph& graph, const std::vector<Node*>& taps, const TensorType& frame) {
    std::vector<Views> frames;
    for (const Node* tap : taps) {
        StridedCopy view = makeTensorCopy(tap->inputs[0].value, frame, frame);
        for (int64_t image = 0; image < tap->inputs[0].type.shape[0]; ++image) {
            view.sourceOffset = image * frame.storedCount();
            traceToSources(graph, view, frame.dtype, frames.emplace_back());
        }
    }
    return frames;
}

// Succeeds if all `frames` are images of one value, which then needs no copy.
std::optional<Volumes> findInPlace(const Graph& graph, const std::vector<Views>& frames, TensorType frame) {
    Volumes volumes;
    StridedCopy expected = makeTensorCopy(kNoBuffer, frame, frame);
    for (const Views& views : frames) {
        const int64_t index = views.empty() ? kZeroFrame : views[0].sourceOffset / frame.storedCount();
        if (index != kZeroFrame) {
            expected.source = expected.source == kNoBuffer ? views[0].source : expected.source;
            expected.sourceOffset = index * frame.storedCount();
            volumes.frameCount = graph.values[expected.source].type.storedBytes() / frame.storedBytes();
            if (views != Views{expected} || index >= volumes.frameCount) {
                return std::nullopt;
            }
        }
        volumes.frames.push_back(index);
    }
    frame.shape[0] = volumes.frameCount;
    volumes.views = {makeTensorCopy(expected.source, frame, frame)};
    return volumes;
}

// Collects the distinct `frames` by ascending offset. Fails unless the first views of all read one value.
std::optional<Volumes> collectFrames(const std::vector<Views>& frames, const TensorType& frame) {
    struct Entry {
        const Views* views;
        int64_t index = 0;
    };

    std::map<int64_t, Entry> distinct;
    for (const Views& views : frames) {
        if (views.empty()) {
            continue;
        }
        const bool hasSameSource = distinct.empty() || distinct.begin()->second.views->at(0).source == views[0].source;
        if (!hasSameSource ||
            *distinct.try_emplace(views[0].sourceOffset, Entry{&views}).first->second.views != views) {
            return std::nullopt;
        }
    }
    Volumes volumes;
    for (auto& [offset, entry] : distinct) {
        entry.index = volumes.frameCount++;
        for (StridedCopy view : *entry.views) {
            view.targetOffset += entry.index * frame.storedCount();
            volumes.views.push_back(std::move(view));
        }
    }
    for (const Views& views : frames) {
        volumes.frames.push_back(views.empty() ? kZeroFrame : distinct.at(views[0].sourceOffset).index);
    }
    return volumes;
}

bool readsFrames(const ConvDepth& depth, const Ints& frames) {
    const auto imageCount = static_cast<int64_t>(frames.size()) / depth.taps;
    for (int64_t index = 0; index < depth.taps * imageCount; ++index) {
        const int64_t image = index % imageCount;
        const int64_t z = image % depth.outputs * depth.stride + index / imageCount * depth.dilation - depth.padBefore;
        if (frames[index] != (z >= 0 && z < depth.extent ? image / depth.outputs * depth.extent + z : kZeroFrame)) {
            return false;
        }
    }
    return true;
}

// Searches for the batch size, stride, dilation and padding with which the taps read their frames.
std::optional<ConvDepth> inferDepth(const Volumes& volumes, int64_t tapCount) {
    const Ints& frames = volumes.frames;
    const auto imageCount = static_cast<int64_t>(frames.size()) / tapCount;
    const int64_t first =
        std::find_if(frames.begin(), frames.end(), [](int64_t frame) { return frame != kZeroFrame; }) - frames.begin();
    for (int64_t batch = 1; batch <= std::min(imageCount, volumes.frameCount); ++batch) {
        if (imageCount % batch != 0 || volumes.frameCount % batch != 0) {
            continue;
        }
        ConvDepth depth = {volumes.frameCount / batch, imageCount / batch, tapCount};
        for (depth.dilation = 1; depth.dilation <= kMaxDepthStep; ++depth.dilation) {
            for (depth.stride = 1; depth.stride <= kMaxDepthStep; ++depth.stride) {
                depth.padBefore =
                    first % depth.outputs * depth.stride + first / imageCount * depth.dilation - frames[first];
                if (readsFrames(depth, frames)) {
                    return depth;
                }
            }
        }
    }
    return std::nullopt;
}

// Replaces the `sum` of the taps, which ends in `node`, by one convolution of `volumes`.
bool joinTaps(Graph& graph, Node& node, const ConvSum& sum, std::optional<Volumes> volumes,
              const CostModel& costModel) {
    const std::vector<Node*>& taps = sum.convs;
    const auto depth = volumes ? inferDepth(*volumes, static_cast<int64_t>(taps.size())) : std::nullopt;
    if (!depth) {
        return false;
    }
    GemmNode gemm = *taps[0]->as<GemmNode>();
    std::get<ConvRequest>(gemm.problem).depth = *depth;
    Node joined = {std::move(gemm), taps[0]->inputs, taps[0]->outputs};
    const int heightAxis = isDepthwise(joined.inputs[1].type) ? 0 : 2;
    joined.inputs[0].type.shape[0] = volumes->frameCount;
    joined.inputs[1].type = getJoinedType(joined.inputs[1].type, heightAxis, taps.size());
    if (!requireIndexable(makeProblem(joined, costModel.device)).ok() ||
        !(taps.size() > 1 ? costModel.isSupported(joined) : costModel.isFusionProfitable(node, joined))) {
        return false;
    }
    joined.inputs[0] = gatherViews(graph, node, std::move(volumes->views), joined.inputs[0].type);
    joined.inputs[1] = joinConstants(graph, taps, 1, heightAxis, PartOrder::Consecutive);
    replaceConvSum(graph, sum, std::move(joined));
    return true;
}

bool readsCopiedFrames(const Graph& graph, const Node& tap) {
    const ConvRequest& request = *getResidentConv(graph, &tap);
    const Operand& image = tap.inputs[0];
    const std::vector<Node*>& producers = graph.values[image.value].producers;
    return !request.transposed && image.type.shape[0] <= kMaxFrames && !producers.empty() &&
           producers[0]->as<CopyNode>() != nullptr;
}

void rejoinSum(Graph& graph, Node& node, const ConvSum& sum, const CostModel& costModel) {
    const std::vector<Node*>& taps = sum.convs;
    TensorType frame = taps[0]->inputs[0].type;
    frame.shape[0] = 1;
    // With one tap, only a strided copy of frames can be saved. The rows of a matrix are not frames.
    if ((taps.size() == 1 && frame.count() == frame.shape[1]) ||
        std::none_of(taps.begin(), taps.end(), [&](const Node* tap) { return readsCopiedFrames(graph, *tap); })) {
        return;
    }
    const std::vector<Views> frames = traceFrames(graph, taps, frame);
    if (!joinTaps(graph, node, sum, findInPlace(graph, frames, frame), costModel) && taps.size() > 1) {
        joinTaps(graph, node, sum, collectFrames(frames, frame), costModel);
    }
}

}  // namespace

void rejoinDepth(Graph& graph, const CostModel& costModel) {
    // In reverse order, a sum comes before its taps, and no convolution that has a depth axis is visited.
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        if (const std::optional<ConvSum> sum = findConvSum(graph, *node)) {
            rejoinSum(graph, *node, *sum, costModel);
        }
    }
}

}  // namespace MNN::CUDA::inline opgen
