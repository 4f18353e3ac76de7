name: Deconvolution
summary: Transposed convolution. Weights are [input channels, output channels / groups, height, width].
like: Convolution
mnn: {op: Deconvolution, table: Convolution2D, within: common, format: NC4HW4, weights: stored}
attributes:
  outPads: {type: ints, field: outPads}
settings:
  transposed: true
  bottom: "(pads.size() >= 4 ? pads[2] : padY) - (outPads.size() >= 2 ? outPads[0] : 0)"
  right: "(pads.size() >= 4 ? pads[3] : padX) - (outPads.size() >= 2 ? outPads[1] : 0)"
reference: |
  top, left, bottom, right = pads or [padY, padX] * 2
  extra_y, extra_x = outPads or (0, 0)

  def targets(extent, taps, stride, dilation, lead, trail):
      count = (extent - 1) * stride + (taps - 1) * dilation + 1 - lead - trail
      if padMode == "SAME":
          count, lead = extent * stride, int((taps - stride) / 2)
      places = np.arange(extent)[:, None] * stride - lead + np.arange(taps) * dilation
      return np.where((places >= 0) & (places < count), places, count), count

  rows, height = targets(x.shape[2], weight.shape[2], strideY, dilateY, top, bottom - extra_y)
  columns, width = targets(x.shape[3], weight.shape[3], strideX, dilateX, left, right - extra_x)
  image, filters = x.reshape(len(x), group, x.shape[1] // group, *x.shape[2:]), weight.reshape(group, -1, *weight.shape[1:])
  y = np.zeros((len(x), group, weight.shape[1], height + 1, width + 1))
  for i, j in np.ndindex(weight.shape[2:]):
      y[..., rows[:, i, None], columns[:, j]] += np.einsum("ngcyx,gco->ngoyx", image, filters[..., i, j], optimize=True)
  y = y[..., :-1, :-1].reshape(len(x), group * weight.shape[1], height, width) + (0 if bias is None else bias[:, None, None])
  return y.clip(0, 6 if relu6 else None) if relu or relu6 else y
peer: torch.conv_transpose2d(x, weight, bias, strideX, padX, 0, group, dilateX)
examples:
  - {x: [2, 21, 5, 7], weight: [21, 19, 3, 2], bias: [19], strideY: 2, padY: 1, outPads: [1, 0], relu: true}
  - {x: [1, 16, 6, 5], weight: [16, 8, 2, 2], strideY: 2, strideX: 2}
  - {x: [1, 5, 4, 6], weight: [5, 3, 2, 3], bias: [3], strideY: 3, strideX: 4, dilateY: 2, dilateX: 2, pads: [1, 0, 0, 2]}
  - {x: [1, 8, 5, 4], weight: [8, 9, 5, 3], strideY: 2, strideX: 2, padMode: SAME}
  - {x: [2, 6, 4, 5], weight: [6, 5, 3, 3], bias: [10], group: 2, padY: 1, padX: 1}
  - {x: [1, 900, 2, 2], weight: [900, 4, 4, 2], bias: [4], strideY: 2}
  - {x: [2, 6, 3, 4], weight: [6, 5, 4, 6], bias: [10], group: 2, strideY: 2, strideX: 3, pads: [1, 2, 1, 1]}
  - {x: [1, 8, 3, 4], weight: [8, 3, 3, 4], bias: [3], strideY: 2, strideX: 2, padX: 1}
benchmarks:
  doubling: {x: [16, 256, 32, 32], weight: [256, 128, 4, 4], bias: [128], strideY: 2, strideX: 2, padY: 1, padX: 1}
  small: {x: [1, 128, 28, 28], weight: [128, 64, 2, 2], bias: [64], strideY: 2, strideX: 2}
