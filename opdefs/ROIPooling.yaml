name: ROIPooling
summary: Max pooling over each bin of boxes (image, x1, y1, x2, y2). An empty bin gives zero.
family: custom
mnn: {op: ROIPooling, table: RoiParameters, format: NC4HW4}
types: {T: [float]}
inputs: {x: T, boxes: T}
output: T
attributes:
  pooledHeight: {type: int, field: pooledHeight, default: 7}
  pooledWidth: {type: int, field: pooledWidth, default: 7}
  spatialScale: {type: float, field: spatialScale, default: 1}
  outputGrad: {type: bool, field: outputGrad, default: false}
require:
  "!outputGrad": the backward pass is not supported
  x.rank == 4 && x.count > 0: x must be non-empty, with rank 4
  boxes.count % 5 == 0 && boxes.count / 5 == output.shape[0]: each box requires 5 values
shape: (len(boxes), x.shape[1], pooledHeight, pooledWidth)
coordinates: {box: "output.shape[0]", row: pooledHeight, column: pooledWidth}
compute: |
  struct Span {
      int begin;
      int end;
  };
  const auto spanOf = [&](int edge, int bin, int bins, int extent) -> Span {
      const float from = roundf(boxes[5 * box + edge] * spatialScale);
      const float size = fmaxf(roundf(boxes[5 * box + edge + 2] * spatialScale) - from + 1, 1) / bins;
      float start = 0;  // accumulated as in MNN's CPU backend, whose rounding determines some bin edges
      for (int k = 0; k < bin; ++k) {
          start += size;
      }
      const auto within = [&](float offset) { return clamped(toInteger(from + offset), 0, extent); };
      return {within(floorf(start)), within(ceilf(start + size))};
  };
  const Span rows = spanOf(2, row, pooledHeight, x.shape[2]);
  const Span columns = spanOf(1, column, pooledWidth, x.shape[3]);
  const int image = toInteger(boxes[5 * box]);
  if (image < 0 || image >= x.shape[0] || rows.begin >= rows.end || columns.begin >= columns.end) {
      return {};
  }
  auto result = Channels<T>::filled(-INFINITY);
  for (int y = rows.begin; y < rows.end; ++y) {
      for (int u = columns.begin; u < columns.end; ++u) {
          result = maximum(result, x(image, y, u));
      }
  }
  return result;
reference: |
  def spans(start, end, bins):
      size = np.float32(max(end - start + 1, 1)) / np.float32(bins)
      edges = np.cumsum([0] + [size] * bins, dtype=np.float32)
      return [slice(max(start + math.floor(a), 0), max(start + math.ceil(b), 0)) for a, b in zip(edges, edges[1:])]

  pooled = np.zeros(outputShape)
  for out, (image, *box) in zip(pooled, boxes.reshape(-1, 5)):
      scaled = (np.float32(box) * np.float32(spatialScale)).astype(float)
      x1, y1, x2, y2 = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)
      for row, rows in enumerate(spans(y1, y2, pooledHeight) if 0 <= int(image) < len(x) else []):
          for column, columns in enumerate(spans(x1, x2, pooledWidth)):
              if (window := x[int(image), :, rows, columns]).size:
                  out[:, row, column] = window.max((1, 2))
  return pooled
tolerance: 0
examples:
  - {x: [2, 11, 9, 14], boxes: {shape: [17, 5], values: [0, 1, 2, 11.5, 7, 1, -3, -2.5, 20, 12, 2, 0, 0, 5, 5, 1, 4, 4, 4, 4]}, pooledHeight: 3}
  - {x: [9, 32, 21, 17], boxes: {shape: [29, 5, 1, 1], within: [-1.5, 10]}, spatialScale: 2.5}
benchmarks:
  features: {x: [2, 512, 38, 50], boxes: {shape: [600, 5], values: [0, 30, 50, 400, 300, 1, 200, 100, 700, 550, 0, 500, 20, 620, 200]}, spatialScale: 0.0625}
