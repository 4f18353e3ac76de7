name: Transpose
summary: Permutes the axes, or reverses them if perm is empty.
family: copy
mnn: {op: Transpose}
types: {T: [float, int32, int16, uint16, int8, uint8]}
inputs: {x: T}
output: T
attributes:
  perm: {type: permutation, input: 1}
compute:
  axis: "perm.empty() ? rank - 1 - i : perm[i]"
reference: np.transpose(x, perm or None)
peer: x.permute(perm).contiguous()
