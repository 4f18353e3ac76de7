name: Range
summary: The sequence start + i * delta, up to and excluding limit.
family: map
mnn: {op: Range}
types: {T: [float, int32]}
inputs: {start: T, limit: T, delta: T}
output: T
require: {delta != 0: delta must not be zero}
length: std::ceil((limit - start) / delta)
compute: mulAdd(i, delta, start)
reference: start + delta * np.arange(max(math.ceil((limit - start) / delta), 0))
peer: torch.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype, device="cuda")
tolerance: 0
examples:
  - {start: 3, limit: 18, delta: 4}
  - {start: 10, limit: -4097, delta: -3}
  - {start: -2048, limit: 952, delta: 1}
  - {start: 3, limit: 3, delta: 1}
  - {start: 5, limit: 2, delta: 1}
  - {start: 0.1, limit: 900, delta: 0.3}
  - {start: 0.5, limit: 5100000, delta: 0.3}  # indices above 2^24, which are inexact in float32
  - {start: -2147483648, limit: 2147483647, delta: 1000003}
benchmarks:
  aligned: {start: 0, limit: 32768, delta: 0.0009765625}
  odd: {start: -7, limit: 30000, delta: 0.0007}
