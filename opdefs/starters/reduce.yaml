name: Starter  # names the op, its files and its classes
summary: The L2 norm over the given axes.
family: reduce  # a reduction over one or more axes
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float]}
inputs: {x: T}
output: T
attributes:
  axes: {type: axes}  # 'field: NAME' reads it from the table
  keepDims: {type: keep, default: false}
start: 0  # the identity of 'combine'
element: x * x  # applied to each element before the reduction
combine: a + b  # merges two partial results; must be associative
finish: sqrtf(a)  # the output, from the accumulator a and the element count n
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: np.sqrt(np.square(x).sum(tuple(axes) or None, keepdims=keepDims))
samples: whole  # integer test values, whose sums are exact in any order
