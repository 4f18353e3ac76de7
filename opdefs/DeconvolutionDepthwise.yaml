name: DeconvolutionDepthwise
summary: Depthwise Deconvolution, whose group equals its channel count.
like: Deconvolution
mnn: {op: DeconvolutionDepthwise, table: Convolution2D, within: common, format: NC4HW4, weights: stored}
examples:
  - {x: [2, 21, 5, 7], weight: [21, 1, 4, 4], bias: [21], group: 21, strideY: 2, strideX: 2, padY: 1, padX: 1}
  - {x: [1, 3, 4, 6], weight: [3, 1, 2, 3], bias: [3], group: 3, strideY: 3, dilateX: 2, relu: true}
  - {x: [1, 5, 3, 4], weight: [5, 1, 1, 11], bias: [5], group: 5, strideY: 2, strideX: 2, padX: 3}
benchmarks:
  doubling: {x: [16, 128, 64, 64], weight: [128, 1, 4, 4], group: 128, strideY: 2, strideX: 2, padY: 1, padX: 1}
