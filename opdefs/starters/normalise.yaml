name: Starter  # names the op, its files and its classes
summary: Softmin, the softmax of the negated values.
family: normalise  # centres each row, and scales it by a sum over the row
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  axis: {type: axis, default: -1}  # 'field: NAME' reads it from the table
start: FLT_MAX  # the identity of 'combine', which reduces a row to its centre
combine: fminf(a, b)
deviation: expf(centre - x)  # an element's output before scaling; 'total' is the sum of these
recentre: total * expf(-shift)  # rescales a partial total to a centre that is lower by shift
scale: 1.0f / total
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: |
  e = np.exp(x.min(axis, keepdims=True, initial=np.inf) - x)
  return e / e.sum(axis, keepdims=True)
tolerance: {relative: 64}  # in float32 epsilons, relative to each result
