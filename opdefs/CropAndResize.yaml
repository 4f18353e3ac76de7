name: CropAndResize
summary: Crops normalised boxes (y1, x1, y2, x2) from NHWC images and resizes them. An image index out of range gives zeros.
family: custom
mnn: {op: CropAndResize, table: CropAndResize}
types: {T: [float]}
inputs: {images: T, boxes: T, boxImages: int32, cropSize: int32}
output: T
attributes:
  method: {type: enum, field: method, enum: CropAndResizeMethod, values: [BILINEAR, NEAREST]}
  extrapolationValue: {type: float, field: extrapolationValue, default: 0}
require:
  images.rank == 4 && images.count > 0 && images.shape[3] == output.shape[3]: images must be non-empty, with rank 4 and the output's channel count
  boxes.count / 4 == output.shape[0] && boxImages.count == output.shape[0]: each box requires 4 coordinates and an entry in boxImages
shape: (len(boxes), *cropSize, images.shape[3])
coordinates: {box: "output.shape[0]", row: "output.shape[1]", column: "output.shape[2]", channel: "output.shape[3]"}
compute: |
  const auto source = [&](int axis, int step) {
      const float from = boxes[4 * box + axis];
      const float to = boxes[4 * box + axis + 2];
      const float last = images.shape[axis + 1] - 1;
      const int steps = output.shape[axis + 1] - 1;
      const float even = times(from, last) + times(step, (to - from) * last / steps);
      return steps > 0 ? even : 0.5f * (from + to) * last;
  };
  // No branch precedes the loads, so the compiler shares this computation between adjacent channels.
  const int image = clamped(boxImages[box], 0, images.shape[0] - 1);
  const float y = source(0, row);
  const float x = source(1, column);
  const auto blend = [&](float t, int axis, auto read) {
      t = fminf(fmaxf(method == NEAREST ? roundf(t) : t, 0), images.shape[axis] - 1);
      return between(read(static_cast<int>(t)), read(static_cast<int>(ceilf(t))), t - floorf(t));
  };
  const auto line = [&](int v) { return blend(x, 2, [&](int u) { return images(image, v, u, channel); }); };
  const float value = blend(y, 1, line);
  const bool inside = y >= 0 && y <= images.shape[1] - 1 && x >= 0 && x <= images.shape[2] - 1;
  return image != boxImages[box] ? 0 : inside ? value : extrapolationValue;
reference: |
  crops = np.zeros(outputShape)
  for crop, box, image in zip(crops, boxes.astype(np.float32), boxImages):
      if 0 <= image < len(images):
          values, inside = images[image], True
          for axis, (start, end), size in zip((0, 1), box.reshape(2, 2).T, cropSize):
              last, steps = np.float32(values.shape[axis] - 1), np.arange(size, dtype=np.float32)
              t = start * last + steps * ((end - start) * last / steps[-1]) if size > 1 else steps + (start + end) / 2 * last
              t = t.astype(float).reshape(-1, *[1] * (2 - axis))
              inside = inside & (t >= 0) & (t <= last)
              t = np.floor(t + 0.5) if method == "NEAREST" else t
              low, high = (values.take(f(t).astype(int).ravel(), axis, mode="clip") for f in (np.floor, np.ceil))
              values = low + (high - low) * (t % 1)
          crop[:] = np.where(inside, values, extrapolationValue)
  return crops
tolerance: 32
examples:
  - images: [2, 9, 14, 19]
    boxes: {shape: [23, 4], within: [-0.2, 1.2]}
    boxImages: {shape: [23], within: [-0.3, 2.3]}
    cropSize: {values: [5, 7]}
    extrapolationValue: 9
  - {images: [1, 6, 5, 3], boxes: {shape: [2, 4], values: [0, 0, 1, 1, 1, 0.3, 0, 0.9]}, boxImages: {values: [0, 0]}, cropSize: {values: [11, 9]}, method: NEAREST}
  - {images: [2, 6, 5, 1], boxes: {shape: [9, 4], within: [0, 1]}, boxImages: {shape: [9], values: [1, 0]}, cropSize: {values: [1, 13]}}
benchmarks:
  features: {images: [2, 100, 152, 256], boxes: {shape: [600, 4], within: [0, 1]}, boxImages: {shape: [600], values: [0, 1]}, cropSize: {values: [14, 14]}}
