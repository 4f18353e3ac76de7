name: Starter  # names the op, its files and its classes
summary: Soft shrinkage. Moves each value towards zero by amount, stopping at zero.
family: map  # elementwise, with up to four inputs that broadcast
# The OpType and the parameter table in MNN's schema. 'check --mnn-root' validates them against the schema.
mnn: {op: Starter}
types: {T: [float]}  # int32 and narrower integers may be listed too
inputs: {x: T}
output: T
attributes:
  amount: {type: float, default: 0.5}  # with a table under 'mnn', add 'field: NAME' to read it from MNN's op
# C++ for one element. Quote a formula that contains ': '.
compute: "fabsf(x) <= amount ? 0.0f : x - copysignf(amount, x)"
# The NumPy reference. Write it independently of the C++, so that the two do not share a bug.
reference: np.where(np.abs(x) <= amount, 0, x - np.sign(x) * amount)
# Test cases in addition to the family's: a shape for each input, and attribute values.
examples:
  - {x: [3, 1001], amount: 2}
