name: While
summary: The loops into which MNN lowers gathers, scatters, Col2Im, broadcasting, scans, batched GEMMs and LSTM.
family: loop
mnn: {op: While, table: LoopParam, declined: stock}
types: {T: [float, int32, int8, uint8]}
inputs: {tensors: T...}
output: T
attributes:
  commands: {type: commands}
  initial: {type: initial}
  iterations: {type: iterations}
  shape: {type: shape}
fuses:
  ADD: wrap(a) + b
  SUB: wrap(a) - b
  MUL: wrap(a) * b
unary: UnaryOp
binary: BinaryOp
scans: {ADD: CumSum, MUL: CumProd}
sort: TopKV2
reference: |
  out = np.zeros(math.prod(shape), tensors[0].dtype)
  flat = [*(tensor.reshape(-1) for tensor in tensors), out]
  functions = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "MAXIMUM": np.maximum}
  functions |= {"TANH": np.tanh, "SIGMOID": lambda x: 1 / (1 + np.exp(-x))}
  functions["product"] = lambda a, b, bias=0: (a * b).sum(1, keepdims=True) + bias

  def prepared(command):
      steps = [sum(map(np.multiply, np.indices(command.size, sparse=True), view.stride)) for view in command.views]
      return command, [(view, each, int(each.min()), int(each.max())) for view, each in zip(command.views, steps)]

  initial, commands = (list(map(prepared, each)) for each in (initial, commands))
  for i, (command, views) in [*((0, each) for each in initial), *((i, each) for i in range(iterations) for each in commands)]:
      places, inside, values = [], [], []
      for view, steps, low, high in views:
          start = view.offset + view.step * (i if view.indices < 0 else int(flat[view.indices][i]))
          places.append(start + steps)
          inside.append(0 <= start + low and start + high < flat[view.tensor].size)
          values.append(flat[view.tensor][places[-1]] if inside[-1] else 0)
      if inside[0] and len(values) > 1:
          result = functions[command.operation](*values[1:]) if command.operation else values[1]
          out[places[0]] = functions[command.fuse](values[0], result) if command.fuse else result
  return out.reshape(shape)
tolerance: 0
