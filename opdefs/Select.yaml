name: Select
summary: Selects x where condition is nonzero and y elsewhere. All three inputs broadcast.
family: map
mnn: {op: Select}
types: {T: [float, int32, int16, uint16, int8, uint8]}
inputs: {condition: bool, x: T, y: T}
output: T
bitwise: true
compute: "condition != 0 ? x : y"
reference: np.where(condition != 0, x, y)
peer: torch.where(condition, x, y)
