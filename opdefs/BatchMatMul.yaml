name: BatchMatMul
summary: MatMul with TensorFlow's attribute names, adjX and adjY.
like: MatMul
mnn: {op: BatchMatMul, table: BatchMatMulParam}
attributes:
  transposeA: {type: bool, field: adjX, default: false}
  transposeB: {type: bool, field: adjY, default: false}
examples: [{a: [2, 21, 70], b: [2, 21, 9], transposeA: true}]
benchmarks: {}
