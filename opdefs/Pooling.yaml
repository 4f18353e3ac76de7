name: Pooling
summary: Max or average pooling. The optional second output of MAXPOOL is the flat spatial index of each maximum.
family: window
mnn: {op: Pooling, table: Pool, format: NC4HW4}
types: {T: [float]}
inputs: {x: T}
attributes:
  isGlobal: {type: bool, field: isGlobal, default: false}
  kernelY: {type: int, field: kernelY, default: 1}
  kernelX: {type: int, field: kernelX, default: 1}
  strideY: {type: int, field: strideY, default: 1}
  strideX: {type: int, field: strideX, default: 1}
  padY: {type: int, field: padY, default: 0}
  padX: {type: int, field: padX, default: 0}
  pads: {type: ints, field: pads}
  ceilModel: {type: bool, field: ceilModel, default: true}
  padType: {type: enum, field: padType, enum: PoolPadType, values: [CAFFE, VALID, SAME]}
  countType: {type: enum, field: countType, enum: AvgPoolCountType, values: [DEFAULT, INCLUDE_PADDING, EXCLUDE_PADDING]}
require:
  "isGlobal || pads.empty() || pads.size() == 2 || pads.size() == 4": pads must have two or four entries
settings:
  global: isGlobal
  kernelY: kernelY
  kernelX: kernelX
  strideY: strideY
  strideX: strideX
  top: "padType != CAFFE ? 0 : pads.empty() ? padY : pads[0]"
  bottom: "padType != CAFFE ? 0 : pads.empty() ? padY : pads[pads.size() / 2]"
  left: "padType != CAFFE ? 0 : pads.empty() ? padX : pads.size() == 4 ? pads[1] : 0"
  right: "padType != CAFFE ? 0 : pads.empty() ? padX : pads.size() == 4 ? pads[3] : 0"
  same: padType == SAME
  roundsUp: padType == CAFFE && ceilModel
  countsPadding: countType == INCLUDE_PADDING || (countType == DEFAULT && padType == CAFFE && pads.empty())
select: {field: type, enum: PoolType}
operations:
  MAXPOOL:
    output: {y: T, positions: "int32?"}
    start: -INFINITY
    combine: maximum(a, b)
    samples: any
    peer: "x.amax((2, 3)) if isGlobal else torch.nn.functional.max_pool2d(x, kernelX, strideX, padX, ceil_mode=ceilModel)"
  AVEPOOL:
    output: T
    start: 0
    combine: a + b
    finish: "n > 0 ? a * (1.0f / n) : 0"
    samples: whole
    peer: "x.mean((2, 3)) if isGlobal else torch.nn.functional.avg_pool2d(x, kernelX, strideX, padX, ceilModel)"
reference: |
  given = {0: [padY, padX] * 2, 2: [*pads[:1], 0, *pads[1:], 0], 4: pads}[len(pads)] if padType == "CAFFE" else [0] * 4
  padded = countType == "INCLUDE_PADDING" or (countType == "DEFAULT" and padType == "CAFFE" and not pads)

  def windows(extent, kernel, stride, lead, trail):
      if isGlobal:
          kernel, stride, lead, trail = extent, 1, 0, 0
      steps = max(lead + extent + trail - kernel, 0) / stride
      count = 1 + (math.ceil(steps) if padType == "CAFFE" and ceilModel else math.floor(steps))
      if padType == "SAME" and not isGlobal:
          count = math.ceil(extent / stride)
          padding = max((count - 1) * stride + kernel - extent, 0)
          lead, trail = padding // 2, (padding + 1) // 2
      places = np.arange(count)[:, None] * stride - lead + np.arange(kernel)
      inside = (places >= 0) & (places < extent)
      return places.clip(0, extent - 1), inside, (places < extent + trail if padded else inside).sum(1)

  rows, in_y, count_y = windows(x.shape[2], kernelY, strideY, *given[::2])
  columns, in_x, count_x = windows(x.shape[3], kernelX, strideX, *given[1::2])
  places = (rows[:, None, :, None] * x.shape[3] + columns[:, None]).reshape(len(rows), len(columns), -1)
  values = x.reshape(*x.shape[:2], -1)[..., places]
  if type == "MAXPOOL":
      return values.max(-1), np.take_along_axis(places[None, None], values.argmax(-1)[..., None], -1)[..., 0]
  inside = (in_y[:, None, :, None] & in_x[:, None]).reshape(places.shape)
  return np.where(inside, values, 0).sum(-1) / np.maximum(np.outer(count_y, count_x), 1)
variations:
  plane: {isGlobal: true, pads: [1, 1, 1, 1]}
  halves: {kernelY: 2, kernelX: 2, strideY: 2, strideX: 2}
  floored: {kernelY: 3, kernelX: 3, strideY: 2, strideX: 2, padY: 1, padX: 1, ceilModel: false}
  oblong: {kernelY: 2, kernelX: 5, strideY: 3, strideX: 2, padY: 1, padX: 2}
  excluded: {kernelY: 3, kernelX: 3, padY: 1, padX: 1, countType: EXCLUDE_PADDING}
  listed: {kernelY: 5, kernelX: 2, pads: [2, 0, 1, 1]}
  included: {kernelY: 3, kernelX: 3, strideY: 2, pads: [1, 2, 0, 1], countType: INCLUDE_PADDING}
  included_after: {kernelY: 3, kernelX: 4, strideY: 2, pads: [0, 1, 2, 2], countType: INCLUDE_PADDING}
  height_alone: {kernelY: 3, pads: [0, 2]}
  same: {kernelY: 4, kernelX: 3, strideY: 2, strideX: 3, padType: SAME}
  valid: {kernelY: 3, kernelX: 4, strideY: 2, strideX: 3, padType: VALID}
benchmarks:
  stem: {x: [32, 64, 112, 112], kernelY: 3, kernelX: 3, strideY: 2, strideX: 2, padY: 1, padX: 1, ceilModel: false}
  halves: {x: [16, 128, 128, 128], kernelY: 2, kernelX: 2, strideY: 2, strideX: 2}
  sliding_odd: {x: [61, 283, 35, 35], kernelY: 3, kernelX: 3, padY: 1, padX: 1}
  plane: {x: [256, 2048, 7, 7], isGlobal: true}
  plane_odd: {x: [31, 91, 111, 113], isGlobal: true}
  small: {x: [1, 64, 112, 112], kernelY: 3, kernelX: 3, strideY: 2, strideX: 2, padY: 1, padX: 1, ceilModel: false}
  small_plane: {x: [1, 2048, 7, 7], isGlobal: true}
