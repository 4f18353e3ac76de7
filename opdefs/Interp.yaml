name: Interp
summary: Resizes an image. The source coordinate is the output coordinate * scale + offset, clamped to the edge.
family: resample
mnn: {op: Interp, table: Interp, format: NC4HW4}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  heightScale: {type: float, field: heightScale, default: 0}
  widthScale: {type: float, field: widthScale, default: 0}
  heightOffset: {type: float, field: heightOffset, default: 0}
  widthOffset: {type: float, field: widthOffset, default: 0}
  cubicCoeffA: {type: float, field: cubicCoeffA, default: -0.75}
  outputHeight: {type: int, default: 0}
  outputWidth: {type: int, default: 0}
settings:
  stepY: heightScale
  stepX: widthScale
  offsetY: heightOffset
  offsetX: widthOffset
  height: outputHeight
  width: outputWidth
  coefficient: cubicCoeffA
select: {field: resizeType, numbers: {1: NEAREST, 2: BILINEAR, 3: CUBIC, 4: ROUNDED}, default: 2}
operations:
  BILINEAR: {taps: 2, first: floorf(t), weight: 1 - d}
  NEAREST: {taps: 1, first: floorf(t), weight: 1}
  ROUNDED:
    taps: 1
    # Ties round down. The margin covers the float32 rounding error of t.
    first: floorf(t) + (t - floorf(t) > 0.5f + fminf(2.4e-7f * (fabsf(t) + 1), 1e-3f))
    weight: 1
  CUBIC:
    taps: 4
    first: floorf(t) - 1
    weight: "d <= 1 ? ((coefficient + 2) * d - (coefficient + 3)) * d * d + 1 : coefficient * (d - 1) * (d - 2) * (d - 2)"
reference: |
  for axis, scale, offset, size in ((2, heightScale, heightOffset, outputHeight), (3, widthScale, widthOffset, outputWidth)):
      extent = x.shape[axis]
      size = size or math.floor(extent / scale + 0.5)
      t = np.arange(size, dtype=np.float32) * np.float32(scale or extent / size) + np.float32(offset)
      base = np.floor(t).astype(int)
      f = t - base
      base += (resizeType == 4) & (f.astype(np.float32) > 0.5 + np.minimum(2.4e-7 * (abs(t) + 1), 1e-3))
      a = cubicCoeffA
      basis = np.array([[0, a, -2 * a, a], [1, 0, -a - 3, a + 2], [0, -a, 2 * a + 3, -a - 2], [0, 0, a, -a]])
      cubic = basis @ [f**0, f, f**2, f**3]
      weights = {2: {0: 1 - f, 1: f}, 3: dict(enumerate(cubic, -1))}.get(resizeType, {0: f**0})
      x = sum(x.swapaxes(axis, 3).take(base + tap, 3, mode="clip") * w for tap, w in weights.items()).swapaxes(axis, 3)
  return x
peer: |
  mode = {2: "bilinear", 3: "bicubic"}.get(resizeType, "nearest")
  return torch.nn.functional.interpolate(x, (outputHeight, outputWidth), mode=mode)
tolerance: 32
variations:
  doubled: {heightScale: 0.5, widthScale: 0.5, heightOffset: -0.25, widthOffset: -0.25}
  stretched: {outputHeight: 100, outputWidth: 13}
  shrunk: {outputHeight: 3, outputWidth: 4, heightOffset: 0.3, widthOffset: 0.7, cubicCoeffA: -0.5}
  outside: {heightScale: 1.7, widthScale: 0.3, heightOffset: -3.2, widthOffset: -2, outputHeight: 31, outputWidth: 17}
benchmarks:
  doubled: {x: [8, 256, 64, 64], outputHeight: 128, outputWidth: 128, heightOffset: -0.25, widthOffset: -0.25}
  stretched_odd: {x: [7, 21, 129, 129], outputHeight: 513, outputWidth: 513, heightOffset: -0.37, widthOffset: -0.37}
  small: {x: [1, 128, 20, 20], outputHeight: 40, outputWidth: 40}
