name: Starter  # names the op, its files and its classes
summary: Reverses the given axes.
family: copy  # data movement only: slices, transposes and strided copies
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float, int32]}
inputs: {x: T}
output: T
attributes:
  axes: {type: axes}  # 'field: NAME' reads it from the table, and 'input: 1' from a constant input
# The slice of each axis in 'axes', as C++ over its extent. An 'axis' formula would also permute the axes.
compute: {step: -1, start: extent - 1, size: extent}
# The NumPy reference. An empty 'axes' selects all axes.
reference: np.flip(x, tuple(axes) or None)
examples:
  - {x: [3, 5, 7], axes: [0, -1]}
