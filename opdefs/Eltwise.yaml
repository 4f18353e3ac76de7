name: Eltwise
summary: Elementwise combination of two or more tensors of the same shape.
family: map
mnn: {op: Eltwise, table: Eltwise}
inputs: {terms: float...}
output: float
attributes:
  coeff: {type: floats, field: coeff}
require: {coeff.size() < 2: coeff is not supported}
samples: whole
select: {field: type, enum: EltwiseType}
operations:
  SUM: {compute: a + b, reference: sum(terms), peer: "terms[0] + terms[1]", role: sum}
  PROD: {compute: a * b, reference: math.prod(terms)}
  SUB: {compute: a - b, reference: "terms[0] - sum(terms[1:])"}
  MAXIMUM: {compute: "maximum(a, b)", reference: "np.max(terms, 0)", samples: any}
