name: Convolution
summary: 2-D convolution. Weights are [output channels, input channels / groups, height, width].
family: contraction
mnn: {op: Convolution, table: Convolution2D, within: common, format: NC4HW4, weights: stored, declined: stock}
types: {T: [float]}
inputs: {x: T, weight: T, bias: "T?"}
output: T
attributes:
  kernelY: {type: int, field: kernelY, default: 1}
  kernelX: {type: int, field: kernelX, default: 1}
  strideY: {type: int, field: strideY, default: 1}
  strideX: {type: int, field: strideX, default: 1}
  dilateY: {type: int, field: dilateY, default: 1}
  dilateX: {type: int, field: dilateX, default: 1}
  padY: {type: int, field: padY, default: 0}
  padX: {type: int, field: padX, default: 0}
  pads: {type: ints, field: pads}
  padMode: {type: enum, field: padMode, enum: PadMode, values: [CAFFE, VALID, SAME]}
  group: {type: int, field: group, default: 1}
  outputCount: {type: int, field: outputCount, default: 0}
  relu: {type: bool, field: relu, default: false}
  relu6: {type: bool, field: relu6, default: false}
settings:
  groups: group
  outputs: outputCount
  kernelY: kernelY
  kernelX: kernelX
  strideY: strideY
  strideX: strideX
  dilateY: dilateY
  dilateX: dilateX
  top: "pads.size() >= 2 ? pads[0] : padY"
  left: "pads.size() >= 2 ? pads[1] : padX"
  bottom: "pads.size() >= 4 ? pads[2] : padY"
  right: "pads.size() >= 4 ? pads[3] : padX"
  same: padMode == SAME
  valid: padMode == VALID
  low: "relu || relu6 ? 0 : -INFINITY"
  high: "relu6 ? 6 : INFINITY"
reference: |
  top, left, bottom, right = pads or [padY, padX] * 2

  def windows(extent, taps, stride, dilation, lead, trail):
      span = (taps - 1) * dilation + 1
      count = (extent + (lead + trail) * (padMode == "CAFFE") - span) // stride + 1
      if padMode == "SAME":
          count = math.ceil(extent / stride)
          lead = int(((count - 1) * stride + span - extent) / 2)
      places = np.arange(count)[:, None] * stride - lead + np.arange(taps) * dilation
      return np.where((places >= 0) & (places < extent), places, extent)

  rows = windows(x.shape[2], weight.shape[2], strideY, dilateY, top, bottom)
  columns = windows(x.shape[3], weight.shape[3], strideX, dilateX, left, right)
  groups = x.shape[1] // weight.shape[1]
  image = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)]).reshape(len(x), groups, -1, x.shape[2] + 1, x.shape[3] + 1)
  filters = weight.reshape(groups, -1, *weight.shape[1:])
  y = sum(
      np.einsum("ngcyx,goc->ngoyx", image[..., rows[:, i, None], columns[:, j]], filters[..., i, j], optimize=True)
      for i, j in np.ndindex(weight.shape[2:])
  ).reshape(len(x), len(weight), len(rows), len(columns))
  y = y + (0 if bias is None else bias[:, None, None])
  return y.clip(0, 6 if relu6 else None) if relu or relu6 else y
peer: torch.conv2d(x, weight, bias, strideX, padX, dilateX, x.shape[1] // weight.shape[1])
examples:
  - {x: [2, 21, 9, 14], weight: [19, 21, 3, 3], bias: [19], padY: 1, padX: 1, strideY: 2, relu: true}
  - {x: [1, 3, 20, 17], weight: [16, 3, 7, 7], padY: 3, padX: 3, strideY: 2, strideX: 2}
  - {x: [2, 8, 11, 7], weight: [5, 8, 2, 3], bias: [5], dilateY: 3, dilateX: 2, pads: [2, 0, 1, 3], relu6: true}
  - {x: [1, 16, 9, 8], weight: [8, 16, 4, 3], strideY: 2, strideX: 3, padMode: SAME}
  - {x: [1, 5, 9, 8], weight: [8, 5, 3, 2], strideX: 2, padMode: VALID}
  - {x: [2, 32, 5, 6], weight: [48, 16, 3, 3], bias: [48], padY: 1, padX: 1}
  - {x: [2, 15, 5, 6], weight: [21, 5, 3, 1], bias: [21], padY: 1}
  - {x: [1, 3, 6, 6], weight: [6, 1, 3, 3], bias: [6]}
  - {x: [1, 200, 3, 3], weight: [10, 200, 3, 3], bias: [10], padY: 1, padX: 1, relu: true}
benchmarks:
  stem: {x: [32, 3, 224, 224], weight: [64, 3, 7, 7], bias: [64], strideY: 2, strideX: 2, padY: 3, padX: 3}
  wide: {x: [32, 64, 56, 56], weight: [64, 64, 3, 3], bias: [64], padY: 1, padX: 1}
  deep: {x: [32, 256, 14, 14], weight: [256, 256, 3, 3], bias: [256], padY: 1, padX: 1}
  pointwise: {x: [32, 64, 56, 56], weight: [256, 64, 1, 1], bias: [256]}
  small: {x: [1, 512, 7, 7], weight: [512, 512, 3, 3], bias: [512], padY: 1, padX: 1}
  odd: {x: [3, 91, 67, 101], weight: [77, 91, 5, 5], bias: [77], padY: 4, padX: 4, dilateY: 2, dilateX: 2}
  grouped: {x: [32, 256, 28, 28], weight: [256, 8, 3, 3], bias: [256], padY: 1, padX: 1}
