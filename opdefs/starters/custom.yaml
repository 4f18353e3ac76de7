name: Starter  # names the op, its files and its classes
summary: The difference between each element and its predecessor along the last axis.
family: custom  # for ops that fit no other family
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float, int32]}
inputs: {x: T}
output: T
# C++ preconditions and their messages. If one is false, the op is unsupported and falls back to MNN's CPU backend.
require: {x.rank > 0 && x.count == output.count: x must have a rank of at least 1}
shape: x.shape  # the output shape in Python, for 'run' and 'verify'; MNN uses its own shape inference
# Names for the output's axes, outermost first, with their extents in C++.
coordinates: {row: "extentsOf(x, 0, x.rank - 1)", column: "x.shape[x.rank - 1]"}
# C++ for one element, whose flat index is i. It may be statements that end in 'return'.
compute: "wrap(x[i]) - (column > 0 ? x[i - 1] : 0)"
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: np.diff(x, prepend=0)
# This family has no built-in test cases. An input is a shape, a value, or {shape: ..., within: [low, high]}.
examples:
  - {x: [3, 5, 1001]}
  - {x: [70, 3]}
  - {x: [1]}
