name: Starter  # names the op, its files and its classes
summary: The cumulative maximum along an axis.
family: scan  # a prefix scan along an axis
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  axis: {type: axis, default: 0}  # 'field: NAME' reads it from the table, and 'input: 1' from a constant input
start: -INFINITY  # the identity of 'combine'
combine: maximum(a, b)  # a precedes b; must be associative
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: np.maximum.accumulate(x, axis)
