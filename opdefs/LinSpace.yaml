name: LinSpace
summary: num evenly spaced values from start to stop, inclusive.
family: map
mnn: {op: LinSpace}
inputs: {start: float, stop: float, num: int32}
output: float
require: {num >= 0: num must not be negative}
length: num
compute: "i == 0 ? start : i + 1 == wrap(num) ? stop : mulAdd(i, (stop - start) / static_cast<float>(num - 1), start)"
reference: np.linspace(start, stop, num)
peer: torch.linspace(start.item(), stop.item(), num.item(), dtype=start.dtype, device="cuda")
examples:
  - {start: -1, stop: 1, num: 5003}
  - {start: 10, stop: 0.5, num: 7}
  - {start: 3, stop: 8, num: 1}
  - {start: 3, stop: 8, num: 2}
benchmarks:
  long: {start: -1, stop: 1, num: 33554393}
