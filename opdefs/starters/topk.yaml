name: Starter  # names the op, its files and its classes
summary: The k values of largest magnitude in each row, and their indices.
family: topk  # the top k values along an axis, sorted; ties go to the lower index
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float]}
inputs: {x: T}
output: {values: T, indices: int32}
attributes:
  k: {type: k, default: 1}  # for 'run'; inside MNN it comes from the output shape
order: fabsf(x)  # the sort key
# The NumPy reference. Multiple outputs are returned as a tuple.
reference: |
  indices = np.argsort(-np.abs(x), -1, kind="stable")[..., :k]
  return np.take_along_axis(x, indices, -1), indices
samples: finite
tolerance: 0
