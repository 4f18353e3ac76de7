name: Starter  # names the op, its files and its classes
summary: MNN's While loops, with MAXIMUM as an additional fuse operation.
like: While  # inherits the keys that this file omits, including the reference
family: loop  # pattern-matches the loops that MNN's lowering emits
# MNN's loops have the op type While. To handle them, set 'op: While' here and add 'replaces: While'.
mnn: {op: Starter, table: LoopParam}
types: {T: [float, int32]}
# For each BinaryOpOperation that a copy may accumulate with, C++ over the stored value a and the new value b.
fuses:
  ADD: wrap(a) + b
  SUB: wrap(a) - b
  MUL: wrap(a) * b
  MAXIMUM: maximum(a, b)
