name: Interp3D
summary: Interp for volumes. A resizeType of 1 is nearest (floor), 2 trilinear and 4 nearest (round). With a ctm of PytorchHalfPixels, depthScale holds the depth offset, as after MNN's lowering.
family: custom
mnn: {op: Interp3D, table: Interp, format: NC4HW4}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  resizeType: {type: int, field: resizeType, default: 1}
  depthScale: {type: float, field: depthScale, default: 1}
  heightScale: {type: float, field: heightScale, default: 1}
  widthScale: {type: float, field: widthScale, default: 1}
  depthOffset: {type: float, field: depthOffset, default: 0}
  heightOffset: {type: float, field: heightOffset, default: 0}
  widthOffset: {type: float, field: widthOffset, default: 0}
  ctm:
    type: enum
    field: ctm
    enum: CoordinateTransformationMode
    values: [NotSet, AlignCorners, HalfPixels, PytorchHalfPixels, Asymmetric, TensorflowHalfPixels, TensorflowCropAndResize]
require:
  x.rank == 5 && x.count > 0 && output.shape[0] == x.shape[0]: x must be non-empty, with rank 5 and the output's batch size
  resizeType == 1 || resizeType == 2 || resizeType == 4: resizeType must be 1, 2 or 4 (nearest or trilinear)
shape: |
  depthStep = 2 * depthScale + 1 if ctm == "PytorchHalfPixels" else depthScale
  return (*x.shape[:2], *(round(n / s) for n, s in zip(x.shape[2:], (depthStep, heightScale, widthScale))))
coordinates: {image: "output.shape[0]", layer: "output.shape[2]", row: "output.shape[3]", column: "output.shape[4]"}
compute: |
  // For PytorchHalfPixels, MNN's lowering overwrites depthScale with the offset, 0.5 * depthScale - 0.5.
  const bool scaleIsOffset = ctm == PytorchHalfPixels && output.shape[2] > 1;
  const float t[] = {scaleIsOffset ? times(layer, 2 * depthScale + 1) + depthScale : times(layer, depthScale) + depthOffset,
                     times(row, heightScale) + heightOffset, times(column, widthScale) + widthOffset};
  const auto tap = [&](int axis, bool isUpper) {
      return clamped(toInteger(floorf(t[axis]) + isUpper), 0, x.shape[axis + 2] - 1);
  };
  if (resizeType != 2) {
      // Ties round down. The margin covers the float32 rounding error of t.
      const auto nearest = [&](int axis) {
          const float margin = fminf(2.4e-7f * (fabsf(t[axis]) + 1), 1e-3f);
          return tap(axis, resizeType == 4 && t[axis] - floorf(t[axis]) > 0.5f + margin);
      };
      return x(image, nearest(0), nearest(1), nearest(2));
  }
  const auto along = [&](int axis, auto read) {
      return between(read(tap(axis, false)), read(tap(axis, true)), t[axis] - floorf(t[axis]));
  };
  const auto line = [&](int z, int y) { return along(2, [&](int u) { return x(image, z, y, u); }); };
  return along(0, [&](int z) { return along(1, [&](int y) { return line(z, y); }); });
reference: |
  if ctm == "PytorchHalfPixels" and outputShape[2] > 1:
      depthScale, depthOffset = 2 * np.float32(depthScale) + 1, depthScale
  steps = zip((2, 3, 4), (depthScale, heightScale, widthScale), (depthOffset, heightOffset, widthOffset))
  for axis, scale, offset in steps:
      t = np.arange(outputShape[axis], dtype=np.float32) * np.float32(scale) + np.float32(offset)
      first = np.floor(t).astype(int)
      first += (resizeType == 4) & (t - np.floor(t) > 0.5 + np.minimum(2.4e-7 * (abs(t) + 1), 1e-3))
      share = ((t - first) * (resizeType == 2)).reshape(-1, *[1] * (4 - axis))
      x = x.take(first, axis, mode="clip") * (1 - share) + x.take(first + 1, axis, mode="clip") * share
  return x
peer: torch.nn.functional.interpolate(x, outputShape[2:], mode="trilinear" if resizeType == 2 else "nearest")
tolerance: 32
examples:
  - {x: [2, 11, 3, 5, 4], depthScale: 0.5, heightScale: 0.3, widthScale: 1.5}
  - {x: [2, 11, 3, 5, 4], resizeType: 2, depthScale: 0.5, heightScale: 0.3, depthOffset: -0.25, widthOffset: 0.6}
  - {x: [1, 32, 7, 1, 9], resizeType: 4, depthScale: 0.7, widthScale: 0.4, heightOffset: -2, widthOffset: 0.1}
  - {x: [1, 3, 17, 16, 17], depthScale: 0.5, heightScale: 0.5, widthScale: 0.5}
  - {x: [1, 5, 3, 2, 4], resizeType: 2, ctm: PytorchHalfPixels, depthScale: -0.3125, widthScale: 0.5, widthOffset: -0.25}
benchmarks:
  doubled: {x: [2, 64, 32, 32, 32], depthScale: 0.5, heightScale: 0.5, widthScale: 0.5}
  trilinear_odd: {x: [3, 37, 29, 31, 33], resizeType: 2, depthScale: 0.5, heightScale: 0.5, widthScale: 0.5}
