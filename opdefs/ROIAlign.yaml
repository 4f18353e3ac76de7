name: ROIAlign
summary: Pools bilinear samples in each bin of boxes (image, x1, y1, x2, y2). The image indices may be a third input instead.
family: custom
mnn: {op: ROIAlign, table: RoiParameters, format: NC4HW4}
types: {T: [float]}
inputs: {x: T, boxes: T, boxImages: "int32?"}
output: T
attributes:
  pooledHeight: {type: int, field: pooledHeight, default: 7}
  pooledWidth: {type: int, field: pooledWidth, default: 7}
  spatialScale: {type: float, field: spatialScale, default: 1}
  samplingRatio: {type: int, field: samplingRatio, default: -1}
  aligned: {type: bool, field: aligned, default: false}
  poolType: {type: enum, field: poolType, enum: PoolType, values: [AVEPOOL, MAXPOOL]}
  outputGrad: {type: bool, field: outputGrad, default: false}
require:
  "!outputGrad": the backward pass is not supported
  x.rank == 4 && x.count > 0: x must be non-empty, with rank 4
  "boxes.count == output.shape[0] * (boxImages.count > 0 ? int64_t{4} : 5)": each box requires 5 values, or 4 with boxImages
  boxImages.count == 0 || boxImages.count == output.shape[0]: boxImages must have one entry per box
shape: (len(boxes), x.shape[1], pooledHeight, pooledWidth)
coordinates: {box: "output.shape[0]", row: pooledHeight, column: pooledWidth}
functions: |
  // The sample coordinates of one bin along one axis.
  struct Samples {
      float start;
      float step;
      int count;

      OPGEN_DEVICE Samples(float from, float to, float least, int bin, int bins, int ratio) {
          const float size = fmaxf(to - from, least) / bins;
          count = clamped(ratio > 0 ? ratio : toInteger(ceilf(size)), 0, 1 << 16);
          start = from + times(bin, size);
          step = size / count;
      }

      OPGEN_DEVICE float operator[](int k) const {
          return start + times(k + 0.5f, step);
      }
  };
compute: |
  const int image = boxImages.count > 0 ? boxImages[box] : toInteger(boxes[5 * box]);
  const auto edge = [&](int k) {
      const float given = boxes[boxImages.count > 0 ? 4 * box + k : 5 * box + k + 1];
      return times(given, spatialScale) - (aligned ? 0.5f : 0.0f);
  };
  const Samples down(edge(1), edge(3), aligned ? -INFINITY : 1, row, pooledHeight, samplingRatio);
  const Samples across(edge(0), edge(2), aligned ? -INFINITY : 1, column, pooledWidth, samplingRatio);
  if (image < 0 || image >= x.shape[0] || down.count == 0 || across.count == 0) {
      return {};
  }
  // Samples up to one pixel outside the image are clamped to the edge. Those further out are zero.
  const auto near = [&](float t, int axis) { return t >= -1 && t <= x.shape[axis]; };
  const auto blend = [&](float t, int axis, auto read) {
      t = fminf(fmaxf(t, 0), x.shape[axis] - 1);
      return between(read(toInteger(t)), read(toInteger(ceilf(t))), t - floorf(t));
  };
  auto result = Channels<T>::filled(poolType == MAXPOOL ? -INFINITY : 0);
  for (int j = 0; j < down.count; ++j) {
      for (int k = 0; k < (near(down[j], 2) ? across.count : 1); ++k) {
          const auto line = [&](int y) { return blend(across[k], 3, [&](int u) { return x(image, y, u); }); };
          const bool counts = near(down[j], 2) && near(across[k], 3);
          const Channels<T> sample = counts ? blend(down[j], 2, line) : Channels<T>{};
          result = poolType == MAXPOOL ? maximum(result, sample) : result + sample;
      }
  }
  return poolType == MAXPOOL ? result : result * (1 / (static_cast<float>(down.count) * across.count));
reference: |
  pooled, f = np.zeros(outputShape), np.float32
  boxes = boxes.reshape(len(boxes), -1).astype(f)
  for out, box, image in zip(pooled, boxes, boxes[:, 0].astype(int) if boxImages is None else boxImages):
      values = x[image] if 0 <= image < len(x) else np.zeros(x.shape[1:])
      corners = (box[-4:] * f(spatialScale) - f(0.5 * aligned)).reshape(2, 2)
      for axis, (start, end), bins in zip((2, 1), corners.T, (pooledWidth, pooledHeight)):
          size, extent = (end - start if aligned else max(end - start, f(1))) / f(bins), values.shape[axis]
          count = max(samplingRatio if samplingRatio > 0 else math.ceil(size), 0)
          t = (start + np.arange(bins, dtype=f) * size)[:, None] + (np.arange(count, dtype=f) + f(0.5)) * (size / f(count))
          weights = np.maximum(1 - np.abs(t.astype(float).clip(0, extent - 1)[..., None] - np.arange(extent)), 0)
          weights *= ((t >= -1) & (t <= extent))[..., None]
          values = np.moveaxis(np.tensordot(values, weights, (axis, 2)), (-2, -1), (axis, axis + 1))
      if values.size:
          out[:] = values.max((2, 4)) if poolType == "MAXPOOL" else values.mean((2, 4))
  return pooled
tolerance: 32
examples:
  - {x: [2, 11, 9, 14], boxes: {shape: [17, 5], values: [0, 1, 2, 11.5, 7, 1, -3, -2.5, 20, 12, 2, 0, 0, 5, 5, 1, 4, 4, 4, 4]}, pooledHeight: 3}
  - {x: [3, 32, 21, 17], boxes: {shape: [29, 4], within: [-9, 90]}, boxImages: {shape: [29], within: [0, 3]}, spatialScale: 0.25, aligned: true}
  - {x: [2, 3, 5, 4], boxes: {shape: [9, 4], within: [-2, 7]}, boxImages: {shape: [9], within: [-0.5, 2.5]}, samplingRatio: 2, poolType: MAXPOOL}
  - {x: [1, 3, 5, 4], boxes: {shape: [9, 4], within: [0, 5]}, boxImages: {shape: [9], values: [0]}, samplingRatio: 2, aligned: true}
benchmarks:
  features: {x: [2, 256, 200, 304], boxes: {shape: [1000, 4], within: [0, 800]}, boxImages: {shape: [1000], values: [0, 1]}, spatialScale: 0.25, samplingRatio: 2}
