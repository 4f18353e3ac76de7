name: ConvolutionDepthwise
summary: Depthwise Convolution, with one filter per channel.
like: Convolution
mnn: {op: ConvolutionDepthwise, table: Convolution2D, within: common, format: NC4HW4, weights: stored}
examples:
  - {x: [2, 21, 9, 14], weight: [21, 1, 3, 3], bias: [21], padY: 1, padX: 1, relu6: true}
  - {x: [1, 8, 12, 7], weight: [8, 1, 5, 4], strideY: 2, dilateX: 2, padMode: SAME}
  - {x: [1, 1, 4, 4], weight: [1, 1, 1, 2], bias: [1]}
  - {x: [3, 35, 41, 39], weight: [35, 1, 3, 4], bias: [35], padY: 1, padX: 2}
  - {x: [2, 13, 6, 7], weight: [13, 1, 7, 7], bias: [13], padY: 3, padX: 3, relu: true}
  - {x: [1, 8, 9, 19], weight: [8, 1, 5, 5], bias: [8], strideY: 2, strideX: 2, padY: 2, padX: 2}
  - {x: [1, 8, 3, 31], weight: [8, 1, 2, 8], strideX: 2, dilateX: 3, padX: 9}
  - {x: [2, 9, 33, 2], weight: [9, 1, 15, 1], bias: [9], dilateY: 2, padY: 14}
benchmarks:
  wide: {x: [32, 144, 56, 56], weight: [144, 1, 3, 3], bias: [144], padY: 1, padX: 1}
  strided: {x: [32, 96, 112, 112], weight: [96, 1, 3, 3], bias: [96], strideY: 2, strideX: 2, padY: 1, padX: 1}
  seven: {x: [32, 384, 14, 14], weight: [384, 1, 7, 7], bias: [384], padY: 3, padX: 3}
  five: {x: [32, 144, 56, 56], weight: [144, 1, 5, 5], bias: [144], strideY: 2, strideX: 2, padY: 2, padX: 2}
  small: {x: [1, 384, 14, 14], weight: [384, 1, 3, 3], bias: [384], padY: 1, padX: 1}
