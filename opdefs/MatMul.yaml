name: MatMul
summary: Matrix multiplication, optionally batched, with an optional per-column bias.
family: contraction
mnn: {op: MatMul, table: MatMul}
types: {T: [float]}
inputs: {a: T, b: T, bias: "T?"}
output: T
attributes:
  transposeA: {type: bool, field: transposeA, default: false}
  transposeB: {type: bool, field: transposeB, default: false}
settings: {transposeLeft: transposeA, transposeRight: transposeB}
reference: |
  a, b = (x.swapaxes(-1, -2) if turned and x.ndim > 1 else x for x, turned in ((a, transposeA), (b, transposeB)))
  return a @ b + (0 if bias is None else bias)
peer: |
  a, b = (x.mT if turned else x for x, turned in ((a, transposeA), (b, transposeB)))
  return a @ b if bias is None else torch.addmm(bias, a, b)
examples:
  - {a: [37, 600], b: [19, 600], bias: [19], transposeB: true}
  - {a: [21, 70], b: [21, 9], transposeA: true}
  - {a: [16, 5], b: [40, 16], transposeA: true, transposeB: true}
  - {a: [2, 3, 17, 24], b: [2, 3, 24, 11], bias: [11]}
  - {a: [5, 7, 16], b: [16, 8]}
  - {a: [7, 13], b: [4, 16, 13], transposeB: true}
  - {a: [19], b: [19, 6]}
  - {a: [6, 19], b: [19]}
  - {a: [4, 0], b: [0, 5], bias: [5]}
benchmarks:
  square: {a: [4096, 4096], b: [4096, 4096], transposeB: true}
  square_plain: {a: [4096, 4096], b: [4096, 4096]}
  projection: {a: [4096, 768], b: [3072, 768], bias: [3072], transposeB: true}
  few_rows: {a: [128, 3072], b: [768, 3072], bias: [768], transposeB: true}
  one_row: {a: [1, 4096], b: [11008, 4096], transposeB: true}
  odd: {a: [1001, 1003], b: [1003, 1005]}
  batches: {a: [96, 512, 64], b: [96, 512, 64], transposeB: true}
